task: imitate
character: humanoid
motion: walk_or_zombie
max_iterations: 850
