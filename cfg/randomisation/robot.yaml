# For a robot of about 12 kg (Escontrela et al. 2022). Each world draws once from each [low, high].
friction: [0.25, 1.75] # null: the model's own
added_mass: [-1.0, 1.0] # kg, on the root
gains: [0.9, 1.1] # a factor on stiffness and damping
action_delay: [0.0, 0.02] # seconds, at most 0.2
push_speed: 1.0 # m/s: the most that a push adds to the root's velocity, along x and along y
push_seconds: 15 # between pushes
sensor_noise: 1.0 # a factor on the noise of a typical robot's sensors
