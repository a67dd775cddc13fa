# The clips that make_gait_clips.py writes, each one cycle of a gait. Its `Gait` explains the keys.
quadruped_stand: &stand
  character: quadruped
  seconds: 1.0
  height: 0.34
  footfalls: [0, 0, 0, 0] # left front, right front, left hind, right hind
  duty: 1.0
  lift: 0.0
  glide: 0.6 # with the low lift and the straight legs, this halves the work that a gait takes
quadruped_walk:
  <<: *stand
  seconds: 0.566667
  velocity: [0.5, 0, 0]
  footfalls: [0.25, 0.75, 0, 0.5]
  duty: 0.65
  lift: 0.04
quadruped_trot: &trot
  <<: *stand
  seconds: 0.466667
  velocity: [1.2, 0, 0]
  footfalls: [0, 0.5, 0.5, 0]
  duty: 0.46
  lift: 0.04
  keys:
    z: [0.003, -0.003, 0.003, -0.003]
quadruped_canter: &canter
  <<: *stand
  seconds: 0.4
  height: 0.33
  velocity: [2.0, 0, 0]
  footfalls: [0.3, 0.58, 0, 0.28]
  duty: 0.36
  lift: 0.05
  keys:
    z: [0.014, -0.003, -0.012, 0.001]
    pitch: [-3, -3, 3, 3]
quadruped_back: {<<: *trot, velocity: [-0.7, 0, 0], duty: 0.5}
quadruped_sidestep: {<<: *trot, velocity: [0, 0.3, 0], duty: 0.55}
quadruped_spin: {<<: *trot, velocity: [0, 0, 1.3], duty: 0.55}
quadruped_turn: {<<: *trot, velocity: [0.9, 0, 1.2]}
quadruped_back_turn: {<<: *trot, velocity: [-0.6, 0, 1.2], duty: 0.5}
quadruped_fast_turn: {<<: *canter, velocity: [1.7, 0, 1.1]}

trex_stand: &trex
  character: trex
  seconds: 2.0
  height: 0.95
  footfalls: [0, 0] # left, right
  duty: 1.0
  lift: 0.0
  keys:
    tail_middle_z: [0, 6, 0, -6]
    tail_tip_z: [-8, 0, 8, 0]
    jaw: [5, 18]
trex_walk: &stride
  <<: *trex
  seconds: 1.066667
  height: 0.93
  velocity: [1.2, 0, 0]
  footfalls: [0, 0.5]
  duty: 0.6
  lift: 0.13
  narrowing: 0.35
  toe_off: 35
  keys:
    y: [-0.008, 0.025, 0.008, -0.025]
    z: [-0.012, 0.012, -0.012, 0.012]
    yaw: [-6, 0, 6, 0]
    spine_z: [9, 3, -9, -3]
    neck_y: [4, -4, 4, -4]
    neck_z: [3, 9, -3, -9]
    head_y: [-4, 4, -4, 4]
    jaw: [6, 20]
    tail_base_z: [-4, -8, 4, 8]
    tail_middle_z: [6, -12, -6, 12]
    tail_tip_y: [5, -5, 5, -5]
    tail_tip_z: [18, 0, -18, 0]
    left_shoulder: [20, -20]
    right_shoulder: [-20, 20]
trex_turn: {<<: *stride, velocity: [0.9, 0, 0.7], narrowing: 0.25}
trex_pivot: {<<: *stride, velocity: [0.2, 0, 0.9], narrowing: 0.1, lift: 0.09, toe_off: 15}
