"""Arrays that share memory, and snapshots that do not."""
