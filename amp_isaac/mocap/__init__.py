"""Turns motion capture files into clips: reading, retargeting, repair and audit."""
