character: unitree_go2
motion: quadruped_gaits
task:
  name: velocity
  min_speed: -1.0
  max_speed: 2.2
  max_sideways: 0.5
  max_turn: 1.0
learner: world_model
max_iterations: 1500
control_hz: 50
engine:
  physics_hz: 200
randomisation: robot
standing_starts: 0.2
actor_inputs: onboard
actor_history: 3
rewards:
  action_rate: -0.15
train: # With the defaults, it has one hasty trot for every speed.
  guide_until: 0.3
  ease_until: 0.5
  match_weight: 1.0
  actor_learning_rate: 0.01
  world_model:
    command_weight: 1.5
