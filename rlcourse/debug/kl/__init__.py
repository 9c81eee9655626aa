"""The KL/ratio trace: `trace` takes `records` into a `table`, for the `verdict` and `figure`."""
