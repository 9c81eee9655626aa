"""Errors, files, text, format versions and child processes. Nothing here is about RL."""
