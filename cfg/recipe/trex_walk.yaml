task: imitate
character: trex
motion: trex_walk
max_samples: 2000000
