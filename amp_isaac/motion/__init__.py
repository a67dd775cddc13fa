"""Motion clips: reading them, and sampling them in seconds."""
