# DeepMimic's walk, turns, run and punch. It needs the [mocap] extra.
motions:
  - {file: deepmimic/walk, weight: 2}
  - {file: deepmimic/walker/turn_left1, weight: 1, mirror: true}
  - {file: deepmimic/run, weight: 1}
  - {file: deepmimic/punch, weight: 3}
