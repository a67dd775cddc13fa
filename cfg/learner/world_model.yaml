# What `learner=world_model` changes, where neither you nor a recipe gave a value.
tuned_for_hz: 30
num_envs: 64
max_iterations: 600 # unless max_samples is given
train:
  horizon: 4
  minibatches: 1
  actor_learning_rate: 0.02
  critic_learning_rate: 0.012
  averaged_iterations: 10
  action_noise: [0.17, 0.1]
  guide_until: 0.5
  guide_kept: 0.1
  early_termination_until: 1
  retry_chance: 0.5
  coarse_physics_until: 0 # Physics is the smaller part of its time.
  eval_every: 300
  save_every: 200
  prior:
    steps: 1
    learning_rate: 0.003
    gradient_penalty: [50, 50] # A weaker one leaves the discriminator with no slope to follow.
    replay_size: 25600
