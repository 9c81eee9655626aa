"""Gradient flow: which loss reaches which weights, and which optimizer owns them."""
