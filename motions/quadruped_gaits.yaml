# All that task=velocity asks of the quadruped.
motions:
  - {file: quadruped_stand, weight: 1}
  - {file: quadruped_walk, weight: 3}
  - {file: quadruped_trot, weight: 1.5}
  - {file: quadruped_canter, weight: 2}
  - {file: quadruped_back, weight: 1.2}
  - {file: quadruped_sidestep, weight: 0.6, mirror: true}
  - {file: quadruped_spin, weight: 1.2, mirror: true}
  - {file: quadruped_turn, weight: 1.6, mirror: true}
  - {file: quadruped_back_turn, weight: 1.2, mirror: true}
  - {file: quadruped_fast_turn, weight: 1.2, mirror: true}
