"""The part of the doctor that runs beside the script, in the script's own Python."""
