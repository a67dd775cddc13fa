# A self-contained MJCF file, relative to this one: one free root, and hinges only.
model: humanoid.xml

# Bodies by role. Feet may touch the ground; the discriminator sees where hands and feet are.
roles:
  hand: [right_hand, left_hand]
  foot: [right_foot, left_foot]
  head: [head]

# PD drives, by joint name pattern: N m/rad, N m s/rad and N m. These are the AMP paper's.
drives:
  "waist_*": {stiffness: 1000, damping: 100, torque_limit: 200}
  "neck_*": {stiffness: 100, damping: 10, torque_limit: 50}
  "*_shoulder_*": {stiffness: 400, damping: 40, torque_limit: 100}
  "*_elbow": {stiffness: 300, damping: 30, torque_limit: 60}
  "*_hip_*": {stiffness: 500, damping: 50, torque_limit: 200}
  "*_knee": {stiffness: 500, damping: 50, torque_limit: 150}
  "*_ankle_*": {stiffness: 400, damping: 40, torque_limit: 90}

# Joints that swap in a mirrored clip.
mirror:
  - [left_shoulder_x, right_shoulder_x]
  - [left_shoulder_z, right_shoulder_z]
  - [left_shoulder_y, right_shoulder_y]
  - [left_elbow, right_elbow]
  - [left_hip_y, right_hip_y]
  - [left_hip_x, right_hip_x]
  - [left_hip_z, right_hip_z]
  - [left_knee, right_knee]
  - [left_ankle_y, right_ankle_y]
  - [left_ankle_x, right_ankle_x]
  - [left_ankle_z, right_ankle_z]
