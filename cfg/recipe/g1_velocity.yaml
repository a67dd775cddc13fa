task:
  name: velocity
  min_speed: -0.8
  max_speed: 2.8
  max_sideways: 0.5
  max_turn: 1.0
randomisation: robot
character: unitree_g1
motion: locomotion
learner: world_model
tuned_for_hz: 50
actor_inputs: onboard
actor_history: 3
standing_starts: 0.2
num_envs: 64
max_iterations: 1500
task_weight: 0.5
style_weight: 0.5
rewards:
  action_rate: -0.02
engine:
  physics_hz: 200
train:
  horizon: 6
  hidden: [256, 128]
  discount: 0.985
  actor_learning_rate: 0.008
  critic_learning_rate: 0.006
  action_noise: [0.15, 0.06]
  ease_until: 0.3
  guide_until: 0.3
  eval_every: 100000
  save_every: 100000
  prior:
    window: 3
  world_model:
    hidden: [256, 256]
    learning_rate: 0.006
    batch_size: 384
    starts: 64
    imagined_steps: 24
