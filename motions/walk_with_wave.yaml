# One prior for the right arm, and one for the rest of the body. It needs the [mocap] extra.
motions:
  - {file: deepmimic/walk}
  - {file: wave, joints: ["right_shoulder_*", right_elbow]}
