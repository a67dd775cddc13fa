"""Makes a character from an MJCF or URDF model, for `character new`."""
