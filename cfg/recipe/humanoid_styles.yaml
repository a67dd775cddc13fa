task: imitate
character: humanoid
motion: walk_or_zombie
max_samples: 3500000
