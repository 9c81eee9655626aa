"""The estimator check: whether a gradient estimator's mean is the exact gradient."""
