"""The one environment class, its features and its start states."""
