model: quadruped.xml

roles:
  foot: [left_front_foot, right_front_foot, left_hind_foot, right_hind_foot]

drives:
  "*": {stiffness: 50, damping: 2, torque_limit: 33.5}

standing:
  left_front_hip_y: 0.8
  left_front_knee: -1.6
  right_front_hip_y: 0.8
  right_front_knee: -1.6
  left_hind_hip_y: 0.8
  left_hind_knee: -1.6
  right_hind_hip_y: 0.8
  right_hind_knee: -1.6

mirror:
  - [left_front_hip_x, right_front_hip_x]
  - [left_front_hip_y, right_front_hip_y]
  - [left_front_knee, right_front_knee]
  - [left_hind_hip_x, right_hind_hip_x]
  - [left_hind_hip_y, right_hind_hip_y]
  - [left_hind_knee, right_hind_knee]
