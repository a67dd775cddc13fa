character: unitree_g1
motion: locomotion
task:
  name: velocity
  min_speed: -0.8
  max_speed: 2.6
  max_sideways: 0.5
  max_turn: 1.0
learner: world_model
max_iterations: 3000
control_hz: 50
engine:
  physics_hz: 200
randomisation: robot
standing_starts: 0.2
actor_inputs: onboard
actor_history: 3
rewards:
  action_rate: -0.15
