"""Directing an episode: where it starts, its style, and its commands or its path."""
