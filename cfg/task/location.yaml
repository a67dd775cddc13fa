name: location
max_distance: 10.0 # metres to a new target
