"""Learning curves from files: our runs, and the logs of other libraries."""
