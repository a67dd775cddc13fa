"""A run: its settings put together, its training loop, its folder and its checkpoints."""
