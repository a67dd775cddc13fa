task: imitate
character: humanoid
motion: deepmimic/backflip
max_iterations: 1500
