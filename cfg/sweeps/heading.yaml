# wandb sweep cfg/sweeps/heading.yaml, then wandb agent <its id> from this checkout.
# Tunes PPO for a task with a goal. The reward's weights stay fixed: ranked by the task alone, a
# sweep would trade the style away.
program: train.py
command: ["${env}", "${interpreter}", "${program}", "--headless", "wandb_activate=True", "${args_no_hyphens}"]
method: bayes
run_cap: 40
metric: {name: eval/task_return, goal: maximize}
parameters:
  task: {value: heading}
  task.max_speed: {value: 1.8}
  max_iterations: {value: 1200}
  train.discount: {values: [0.97, 0.98, 0.99]}
  train.target_kl: {distribution: log_uniform_values, min: 0.02, max: 0.1}
  train.critic_learning_rate: {distribution: log_uniform_values, min: 1.0e-3, max: 1.0e-2}
