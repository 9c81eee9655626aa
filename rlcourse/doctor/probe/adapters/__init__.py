"""All that the doctor knows of gym and Gymnasium. It imports neither, and needs neither."""
