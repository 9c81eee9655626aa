"""The accumulation check: whether a buffer holds the sum of the gradients."""
