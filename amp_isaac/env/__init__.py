"""The environment, with its features, its start states and its reward and observation terms."""
