"""Learning from an expert: demonstrations, DAgger's labels and GAIL's discriminators."""
