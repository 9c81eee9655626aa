"""Many seeds and settings of one algorithm, on all cores. Importing this loads no torch."""
