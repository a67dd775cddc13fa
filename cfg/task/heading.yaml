name: heading
min_speed: 1.0 # m/s
max_speed: 5.0
