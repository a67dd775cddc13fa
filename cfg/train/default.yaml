# PPO. An iteration collects `horizon` steps from every environment.
horizon: 8
minibatches: 4 # in an epoch; it must divide `horizon`
epochs: 2
discount: 0.97
gae_lambda: 0.95
clip: 0.2
hidden: [128, 128] # the actor's layers, and the critic's
actor_learning_rate: 1.0e-3 # at the start; it then adapts toward `target_kl`
critic_learning_rate: 3.0e-3
target_kl: 0.05
action_noise: [0.15, 0.08] # radians, at the start of the run and at its end
episode_seconds: 10
retry_chance: 0.9 # that an episode which fails within 2 s starts from the same state again
guide_weight: 1.0 # draws the actor toward the nearest frame of the clips, at first. 0: plain AMP
guide_until: 0.6 # the share of the run over which that fades out
guide_kept: 0.0 # the share of guide_weight that stays to the end
follow_weight: null # [start, at guide_until]: the style reward's share for keeping up with the clip

overlap: true # collect the next rollout while learning from this one
compile_features: false # with torch.compile, which needs a C++ compiler and takes a while to start
mixed_precision: true # bfloat16 in hidden layers, on devices that have instructions for it

eval_every: 100 # iterations between evaluations, which pick best.pth
save_every: 50 # iterations between writes of last.pth

prior:
  objective: least_squares # or cross_entropy, as in GAIL
  window: 2 # consecutive states that the discriminator sees
  hidden: [128, 128]
  learning_rate: 3.0e-4
  steps: 3 # updates in an iteration
  batch_size: 256 # reference windows, against as many of the policy's: half fresh, half replayed
  replay_size: 100000 # windows, taken evenly from the last 100 iterations
  gradient_penalty: null # w_gp as [start, end]. null: [1000, 10], or [125, 1.25] for cross_entropy
  root_velocity_weight: 2 # among the normalised features, where the others have 1
