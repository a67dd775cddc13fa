# What `task=track` changes, where neither you nor a recipe gave a value. `task.phase` takes none.
tuned_for_hz: 30
learner: world_model
num_envs: 96
train:
  actor_learning_rate: 0.01
  eval_every: 500
  save_every: 500
  episode_seconds: 4
  early_termination_until: 0 # Straying from the clip ends an episode sooner.
  retry_chance: 0
  hard_start_share: 0.4
  action_noise: [0.07, 0.03] # The clip's own targets leave little to explore.
  world_model:
    hidden: [320, 320]
    learning_rate: 0.008
    batch_size: 512
    starts: 128
    imagined_steps: 24
