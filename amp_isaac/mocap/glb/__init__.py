"""Writes animations as binary glTF. Its libraries are slow to import, so it is loaded on demand."""
