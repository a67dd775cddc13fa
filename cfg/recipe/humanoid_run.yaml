task: imitate
character: humanoid
motion: deepmimic/run
max_iterations: 500
