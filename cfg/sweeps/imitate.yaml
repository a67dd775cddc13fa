# wandb sweep cfg/sweeps/imitate.yaml, then wandb agent <its id> from this checkout.
# Tunes the prior and PPO for one clip. Set `motion` to yours.
program: train.py
command: ["${env}", "${interpreter}", "${program}", "--headless", "wandb_activate=True", "${args_no_hyphens}"]
method: bayes
run_cap: 40
metric: {name: eval/score, goal: maximize}
parameters:
  motion: {value: walk}
  train.discount: {values: [0.95, 0.97, 0.99]}
  train.target_kl: {distribution: log_uniform_values, min: 0.02, max: 0.1}
  train.prior.learning_rate: {distribution: log_uniform_values, min: 1.0e-4, max: 1.0e-3}
  train.prior.gradient_penalty: {values: [null, [300, 10], [300, 3], [3000, 30]]}
