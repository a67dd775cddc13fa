task: imitate
character: humanoid
motion: deepmimic/run
num_envs: 512
max_samples: 2000000
