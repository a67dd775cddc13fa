task: imitate
character: humanoid
motion: deepmimic/backflip
max_samples: 6000000
train:
  eval_every: 200
