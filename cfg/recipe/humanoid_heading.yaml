task: heading
character: humanoid
motion: gaits
tuned_for_hz: 30
max_iterations: 2000
task_weight: 0.6
style_weight: 0.4
train:
  hidden: [256, 128]
  discount: 0.98
  guide_until: 0.25
  prior:
    gradient_penalty: [500, 20]
