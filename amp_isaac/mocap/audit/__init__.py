"""Measures the faults of a clip, for `motion check`."""
