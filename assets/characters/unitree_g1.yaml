# Unitree's G1 with 29 joints. The model comes with the [robots] extra.
model: package://example-robot-data/g1_description/urdf/g1_29dof_rev_1_0.urdf
control_hz: 50

roles:
  hand: [left_rubber_hand, right_rubber_hand]
  foot: [left_ankle_roll_link, right_ankle_roll_link]

# The gains, limits and armature of Unitree's own controller (unitree_rl_mjlab, Apache-2.0).
drives:
  "*_hip_roll_joint": &large {stiffness: 99.1, damping: 6.309, armature: 0.025102, torque_limit: 139, full_torque_speed: 14.5, speed_limit: 20}
  "*_knee_joint": *large
  "*_hip_*": &medium {stiffness: 40.18, damping: 2.558, armature: 0.010178, torque_limit: 88, full_torque_speed: 22.63, speed_limit: 32}
  waist_yaw_joint: *medium
  "waist_*": &two_small {stiffness: 28.5, damping: 1.814, armature: 0.007219, torque_limit: 50, full_torque_speed: 30.86, speed_limit: 37}
  "*_ankle_*": *two_small
  "*_wrist_pitch_joint": &wrist {stiffness: 16.78, damping: 1.068, armature: 0.00425, torque_limit: 5, speed_limit: 22}
  "*_wrist_yaw_joint": *wrist
  "*": {stiffness: 14.25, damping: 0.907, armature: 0.00361, torque_limit: 25, full_torque_speed: 30.86, speed_limit: 37}

standing:
  left_hip_pitch_joint: -0.1
  left_knee_joint: 0.3
  left_ankle_pitch_joint: -0.2
  left_shoulder_pitch_joint: 0.35
  left_shoulder_roll_joint: 0.18
  left_elbow_joint: 0.87
  right_hip_pitch_joint: -0.1
  right_knee_joint: 0.3
  right_ankle_pitch_joint: -0.2
  right_shoulder_pitch_joint: 0.35
  right_shoulder_roll_joint: -0.18
  right_elbow_joint: 0.87

# Spheres and capsules that collide in place of the model's meshes.
shapes:
  pelvis: [{radius: 0.07, from: [0, 0, -0.075]}]
  torso_link:
    - {radius: 0.085, from: [0.005, 0, 0.09], to: [0.005, 0, 0.21]}
    - {radius: 0.065, from: [0.005, 0, 0.41]}
  "*_hip_yaw_link": [{radius: 0.055, from: [0, 0, 0.04], to: [-0.06, 0, -0.16]}]
  "*_knee_link": [{radius: 0.04, from: [0.01, 0, -0.01], to: [0.005, 0, -0.22]}]
  "*_ankle_roll_link":
    - {radius: 0.01, from: [-0.05, 0.025, -0.025], to: [0.12, 0.025, -0.025]}
    - {radius: 0.01, from: [-0.05, -0.025, -0.025], to: [0.12, -0.025, -0.025]}
  "*_shoulder_yaw_link": [{radius: 0.033, from: [0, 0, 0.02], to: [0.01, 0, -0.08]}]
  "*_wrist_roll_link": [{radius: 0.03, from: [-0.02, 0, 0], to: [0.05, 0, 0]}]
  "*_rubber_hand": [{radius: 0.03, from: [0.04, 0, 0], to: [0.095, 0, 0]}]

mirror:
  - [left_hip_pitch_joint, right_hip_pitch_joint]
  - [left_hip_roll_joint, right_hip_roll_joint]
  - [left_hip_yaw_joint, right_hip_yaw_joint]
  - [left_knee_joint, right_knee_joint]
  - [left_ankle_pitch_joint, right_ankle_pitch_joint]
  - [left_ankle_roll_joint, right_ankle_roll_joint]
  - [left_shoulder_pitch_joint, right_shoulder_pitch_joint]
  - [left_shoulder_roll_joint, right_shoulder_roll_joint]
  - [left_shoulder_yaw_joint, right_shoulder_yaw_joint]
  - [left_elbow_joint, right_elbow_joint]
  - [left_wrist_roll_joint, right_wrist_roll_joint]
  - [left_wrist_pitch_joint, right_wrist_pitch_joint]
  - [left_wrist_yaw_joint, right_wrist_yaw_joint]

# The order in which Unitree's SDK numbers the motors.
sdk_order: ["*"]
