# One prior over a walk and a standing wave, as in the AMP paper. It needs the [mocap] extra.
motions:
  - {file: deepmimic/walk, weight: 1}
  - {file: wave, weight: 1}
