task: imitate
character: humanoid
motion: deepmimic/spinkick
max_samples: 4000000
