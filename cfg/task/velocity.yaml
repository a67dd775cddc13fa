name: velocity
min_speed: -1.0 # m/s ahead
max_speed: 2.0
max_sideways: 0.3 # m/s
max_turn: 1.57 # rad/s
