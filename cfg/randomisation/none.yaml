# Every world is the model as it is.
randomisation:
  friction: null
  added_mass: null
  gains: null
  action_delay: null
  push_speed: 0.0
  push_seconds: 15
  sensor_noise: 0.0
