"""Several agents in one env: PettingZoo envs, the teams that play them, and their runs."""
