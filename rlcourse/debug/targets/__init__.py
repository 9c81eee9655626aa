"""The target audit: `audit` gathers `evidence` into a `table`, for the `verdict` and `figure`."""
