# An ordinary rl-games file. Only `algo.name` and `config.amp` are AMP's.
params:
  seed: 1
  torch_threads: 1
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
        mu_init: {name: const_initializer, val: 0}
        sigma_init: {name: const_initializer, val: -1.6}
        fixed_sigma: true
    mlp:
      units: [32, 32]
      activation: elu
      initializer: {name: default}
  config:
    name: puck
    env_name: puck
    device: cpu
    torch_compile: false # Compiling would take longer than training.

    amp:
      task_weight: 0.5
      style_weight: 0.5
      hidden: [32, 32]
      learning_rate: 1e-3
      steps: 4
      gradient_penalty: [1, 1] # The default, 1000 to 10, is for a humanoid.

    num_actors: 128
    horizon_length: 8
    minibatch_size: 512
    mini_epochs: 2
    max_epochs: 80
    learning_rate: 3e-3
    lr_schedule: linear
    gamma: 0.8
    tau: 0.9
    e_clip: 0.2
    clip_value: false
    critic_coef: 1
    entropy_coef: 0
    bounds_loss_coef: 1e-1
    grad_norm: 1
    truncate_grads: true
    normalize_input: true
    normalize_value: true
    normalize_advantage: true
    reward_shaper: {scale_value: 1}
    print_stats: false

    player:
      games_num: 128
