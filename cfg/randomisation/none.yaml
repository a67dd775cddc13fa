# Every world is the model as it is.
randomisation:
  friction: null
  added_mass: null
  payload: null
  link_mass: null
  centre_of_mass: 0.0
  gains: null
  joint_gains: null
  encoder_offset: 0.0
  action_delay: null
  push_speed: 0.0
  push_seconds: 15
  sensor_noise: 0.0
  worlds: 1
