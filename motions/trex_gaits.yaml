# The T-Rex walks, turns and stands.
motions:
  - {file: trex_walk, weight: 4}
  - {file: trex_turn, weight: 2, mirror: true}
  - {file: trex_pivot, weight: 2, mirror: true}
  - {file: trex_stand, weight: 1}
