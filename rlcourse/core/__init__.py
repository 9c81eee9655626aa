"""What the single-agent algorithms share: networks, rollouts, replay, returns and targets."""
