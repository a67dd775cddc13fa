"""The reference motion as training reads it: clips, their library and their styles."""
