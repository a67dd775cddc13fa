# What `task=track` changes with `learner=world_model`, on top of track.yaml.
tuned_for_hz: 30
num_envs: 96
train:
  actor_learning_rate: 0.006
  eval_every: 500
  save_every: 500
  world_model:
    hidden: [320, 320]
    learning_rate: 0.006
    batch_size: 512
    starts: 128
    imagined_steps: 24
