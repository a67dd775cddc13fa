task: imitate
character: humanoid
motion: deepmimic/backflip
max_samples: 6000000
