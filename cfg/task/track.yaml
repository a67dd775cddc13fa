# What `task=track` changes, where neither you nor a recipe gave a value. `task.phase` takes none.
tuned_for_hz: 30
learner: world_model
train:
  episode_seconds: 4
  early_termination_until: 0 # Straying from the clip ends an episode sooner.
  retry_chance: 0
  hard_start_share: 0.4
