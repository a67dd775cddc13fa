# Domain randomisation for a robot of about 12 kg (Escontrela et al. 2022).
randomisation:
  friction: [0.25, 1.75]
  added_mass: [-1.0, 1.0] # kg
  gains: [0.9, 1.1]
  action_delay: [0.0, 0.02] # seconds
  push_speed: 1.0 # m/s
  push_seconds: 15
  sensor_noise: 1.0
