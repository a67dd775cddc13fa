# Unitree's Go2. The model comes with the [robots] extra.
model: package://example-robot-data/go2_description/urdf/go2.urdf
control_hz: 50

roles:
  foot: [FL_foot, FR_foot, RL_foot, RR_foot]

# The gains and armature of Unitree's own controller (unitree_rl_mjlab, Apache-2.0).
# The motor curves follow unitree_rl_lab (Apache-2.0) and the limits in the model.
drives:
  "*_calf_joint": {stiffness: 40, damping: 2, armature: 0.02, torque_limit: 45, full_torque_speed: 7, speed_limit: 15.7}
  "*": {stiffness: 20, damping: 1, armature: 0.01, torque_limit: 23.5, full_torque_speed: 13.5, speed_limit: 30.1}

standing:
  FL_thigh_joint: 0.8
  FL_calf_joint: -1.5
  FR_thigh_joint: 0.8
  FR_calf_joint: -1.5
  RL_thigh_joint: 0.8
  RL_calf_joint: -1.5
  RR_thigh_joint: 0.8
  RR_calf_joint: -1.5

# Spheres and capsules that collide in place of the model's meshes.
shapes:
  base: [{radius: 0.06, from: [-0.17, 0, 0], to: [0.27, 0, -0.02]}]
  "*_thigh": [{radius: 0.018, from: [0, 0, -0.02], to: [0, 0, -0.2]}]
  "*_calf": [{radius: 0.012, from: [0, 0, 0], to: [0.02, 0, -0.15]}]
  "*_foot": [{radius: 0.022, from: [0, 0, 0]}]

mirror:
  - [FL_hip_joint, FR_hip_joint]
  - [FL_thigh_joint, FR_thigh_joint]
  - [FL_calf_joint, FR_calf_joint]
  - [RL_hip_joint, RR_hip_joint]
  - [RL_thigh_joint, RR_thigh_joint]
  - [RL_calf_joint, RR_calf_joint]

# The order in which Unitree's SDK numbers the motors.
sdk_order: ["FR_*", "FL_*", "RR_*", "RL_*"]
