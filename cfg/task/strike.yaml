name: strike
max_distance: 10.0 # metres to a far target
