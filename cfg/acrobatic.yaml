# What a new run changes for an acrobatic clip, where neither you nor a recipe gave a value.
tuned_for_hz: 30
damping_factor: 0.3 # a walk's damping swallows the torque that a jump needs
max_iterations: 1500 # unless max_samples is given
engine:
  physics_hz: 240 # at 120 Hz, a foot is 4 cm deep before a hard landing is noticed
train:
  follow_weight: [0.8, 0.5]
  guide_until: 0.2
  action_noise: [0.12, 0.06]
  # More of the samples go to the few starts, such as in the middle of a take-off, that are hard.
  episode_seconds: 4
  retry_chance: 0.95
