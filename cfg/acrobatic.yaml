# What a new run changes for an acrobatic clip, where neither you nor a recipe gave a value.
damping_factor: 0.3 # a walk's damping swallows the torque that a jump needs
num_envs: 512 # on a CPU
max_iterations: 1500 # unless max_samples is given
train:
  follow_weight: [0.8, 0.5]
  guide_until: 0.2
  action_noise: [0.12, 0.06]
