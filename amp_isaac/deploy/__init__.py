"""Takes a trained policy out of amp_isaac, and tries the result in another simulation."""
