# What `task=velocity` changes with `learner=world_model`, where neither you nor a recipe gave a value.
tuned_for_hz: 50
num_envs: 64
max_iterations: 1500 # unless max_samples is given
task_weight: 0.2 # train.world_model.command_weight does most of its work.
style_weight: 0.8
train:
  horizon: 6
  episode_seconds: 8
  hidden: [256, 128]
  discount: 0.99
  actor_learning_rate: 0.007
  critic_learning_rate: 0.005
  action_noise: [0.1, 0.04]
  guide_until: 0.15
  ease_until: 0.25
  match_weight: 0.8
  averaged_iterations: 30
  eval_every: 1500
  save_every: 500
  prior:
    window: 4
    gradient_penalty: [50, 15]
  world_model:
    hidden: [256, 256]
    learning_rate: 0.006
    batch_size: 384
    starts: 48
    imagined_steps: 32
    hard_start_share: 0.2
    pushed_share: 0.25
    alive_reward: 1.2
    command_weight: 1.8
