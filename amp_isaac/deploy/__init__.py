"""Takes a trained policy out of amp_isaac."""
