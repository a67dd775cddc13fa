# What `task=track` changes, where neither you nor a recipe gave a value. `task.phase` takes none.
learner: world_model
train:
  episode_seconds: 4
  early_termination_until: 0 # Straying from the clip ends an episode sooner.
  retry_chance: 0
  hard_start_share: 0.4
  action_noise: [0.07, 0.03] # The clip's own targets leave little to explore.
