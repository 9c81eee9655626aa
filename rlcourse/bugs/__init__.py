"""What the doctor, the instruments and the clinic agree on: `kinds` of bug, and `thresholds`."""
