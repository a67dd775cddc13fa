name: stepping_stones
