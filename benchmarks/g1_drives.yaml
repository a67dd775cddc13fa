# The drives with which Unitree's own controller runs the G1, from unitree_rl_mjlab (Apache-2.0).
control_hz: 50
drives:
  "*_hip_roll_joint": {stiffness: 99.10, damping: 6.309, torque_limit: 139, armature: 0.025102}
  "*_knee_joint": {stiffness: 99.10, damping: 6.309, torque_limit: 139, armature: 0.025102}
  "*_hip_*": {stiffness: 40.18, damping: 2.558, torque_limit: 88, armature: 0.010178}
  "waist_yaw_joint": {stiffness: 40.18, damping: 2.558, torque_limit: 88, armature: 0.010178}
  "waist_*": {stiffness: 28.50, damping: 1.814, torque_limit: 50, armature: 0.007219}
  "*_ankle_*": {stiffness: 28.50, damping: 1.814, torque_limit: 50, armature: 0.007219}
  "*_wrist_pitch_joint": {stiffness: 16.78, damping: 1.068, torque_limit: 5, armature: 0.00425}
  "*_wrist_yaw_joint": {stiffness: 16.78, damping: 1.068, torque_limit: 5, armature: 0.00425}
  "*": {stiffness: 14.25, damping: 0.907, torque_limit: 25, armature: 0.00361}
