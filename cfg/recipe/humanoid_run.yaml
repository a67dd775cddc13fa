task: imitate
character: humanoid
motion: deepmimic/run
max_samples: 2000000
