"""A character as arrays, and its kinematics."""
