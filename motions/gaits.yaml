# DeepMimic's walk, turns and run. It needs the [mocap] extra.
motions:
  - {file: deepmimic/walk, weight: 2}
  - {file: deepmimic/walker/turn_left1, weight: 1, mirror: true}
  - {file: deepmimic/run, weight: 4}
