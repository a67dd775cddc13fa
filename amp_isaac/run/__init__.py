"""A run: its settings, its folder, its checkpoints and its training loop."""
