task: imitate
character: humanoid
motion: deepmimic/spinkick
max_iterations: 1000
