model: trex.xml

roles:
  foot: [left_foot, right_foot]
  head: [head]

drives:
  "spine_*": {stiffness: 1200, damping: 100, torque_limit: 250}
  "neck_*": {stiffness: 400, damping: 35, torque_limit: 80}
  "head_*": {stiffness: 200, damping: 16, torque_limit: 40}
  "jaw": {stiffness: 40, damping: 3, torque_limit: 15}
  "*_shoulder": {stiffness: 30, damping: 2.5, torque_limit: 10}
  "*_elbow": {stiffness: 20, damping: 1.5, torque_limit: 8}
  "tail_base_*": {stiffness: 1000, damping: 90, torque_limit: 200}
  "tail_middle_*": {stiffness: 400, damping: 35, torque_limit: 80}
  "tail_tip_*": {stiffness: 100, damping: 8, torque_limit: 25}
  "*_hip_*": {stiffness: 700, damping: 60, torque_limit: 250}
  "*_knee": {stiffness: 800, damping: 60, torque_limit: 250}
  "*_ankle": {stiffness: 700, damping: 50, torque_limit: 200}
  "*_toes_*": {stiffness: 400, damping: 30, torque_limit: 100}

mirror:
  - [left_shoulder, right_shoulder]
  - [left_elbow, right_elbow]
  - [left_hip_y, right_hip_y]
  - [left_hip_x, right_hip_x]
  - [left_hip_z, right_hip_z]
  - [left_knee, right_knee]
  - [left_ankle, right_ankle]
  - [left_toes_y, right_toes_y]
  - [left_toes_x, right_toes_x]
