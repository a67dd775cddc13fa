"""Retargeting: fits a take of any skeleton to a character."""
