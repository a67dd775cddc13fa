# The shipped policy trained on a far larger set, which scripts/make_tracker_set.py writes.
task: track
character: humanoid
motion: locomotion
num_envs: 128
max_iterations: 8000
train:
  hidden: [320, 320]
  actor_learning_rate: 0.005
  critic_learning_rate: 0.004
  action_noise: [0.1, 0.05]
  averaged_iterations: 50
  hard_start_share: 0.25
  eval_every: 8000
  save_every: 1000
  world_model:
    hidden: [384, 384]
    learning_rate: 0.004
