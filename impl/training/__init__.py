"""The training loop and its checkpoints, for any model."""
