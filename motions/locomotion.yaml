# Standing, walks, turns, side-steps, backward, runs, and the changes between them. They are
# recordings of humanoid_tracker on takes of the Open Motion Project by ACCAD/The Ohio State
# University (CC BY 3.0). See README.md.
mirror: true
motions:
  - {file: locomotion/walk.npz}
  - {file: "locomotion/walk_*.npz"}
  - {file: "locomotion/stand*.npz"}
  - {file: "locomotion/*side_step.npz"}
  - {file: "locomotion/backward*.npz"}
  - {file: "locomotion/run*.npz"}
