"""What runs in a worker, and what a worker shares with the training process."""
