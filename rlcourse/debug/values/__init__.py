"""The value audit: a critic's predictions against the returns that followed."""
