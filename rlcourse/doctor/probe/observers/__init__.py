"""What the doctor records: env steps, weights, gradients, and a tape of torch operations."""
