# Domain randomisation for a legged robot of any size.
randomisation:
  friction: [0.3, 1.2]
  added_mass: null
  payload: [-0.03, 0.09] # -1 to 3 kg on a G1
  link_mass: [0.9, 1.1]
  centre_of_mass: 0.04 # 3 cm on a G1
  gains: [0.9, 1.1]
  joint_gains: [0.9, 1.1]
  encoder_offset: 0.015 # radians
  action_delay: [0.0, 0.02] # seconds
  push_speed: 0.5 # m/s
  push_seconds: 5
  sensor_noise: 1.0
  worlds: 4096
