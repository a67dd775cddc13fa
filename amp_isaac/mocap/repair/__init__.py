"""Repairs the faults of a clip that would spoil training, such as sliding feet."""
