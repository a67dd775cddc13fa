# Our humanoid under rl-games. It runs, but it has not been tuned or trained to a walk.
# docs/rl_games.md has the lines that start it.
params:
  seed: 1
  algo:
    name: amp
  model:
    name: continuous_a2c_logstd
  network:
    name: actor_critic
    separate: true
    space:
      continuous:
        mu_activation: None
        sigma_activation: None
        mu_init: {name: default}
        sigma_init: {name: const_initializer, val: -2.3}
        fixed_sigma: true
    mlp:
      units: [128, 128]
      activation: relu
      initializer: {name: default}
  config:
    name: humanoid_walk
    env_name: amp_isaac
    env_config: # the settings of amp_isaac.make_env
      character: humanoid
      motion: walk
      sim_device: cpu
    device: cpu
    torch_compile: false
    clip_actions: false # Actions are then PD targets in radians.

    amp:
      task_weight: 0
      style_weight: 1

    num_actors: 1024
    horizon_length: 8
    minibatch_size: 2048
    mini_epochs: 2
    max_epochs: 1000
    save_best_after: 10
    learning_rate: 3e-4
    lr_schedule: adaptive
    kl_threshold: 0.02
    gamma: 0.97
    tau: 0.95
    e_clip: 0.2
    clip_value: false
    critic_coef: 1
    entropy_coef: 0
    bounds_loss_coef: 0
    grad_norm: 1
    truncate_grads: true
    normalize_input: true
    normalize_value: true
    normalize_advantage: true
    reward_shaper: {scale_value: 1}

    player:
      games_num: 1024
