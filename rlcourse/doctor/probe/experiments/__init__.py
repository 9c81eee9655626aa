"""Twin runs: the script again, with one thing changed, in a process of its own."""
