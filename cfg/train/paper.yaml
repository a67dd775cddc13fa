# Plain AMP, with every training aid off. Only the discriminator carries the clips' style.
train:
  guide_weight: 0
  early_termination_until: 0
  follow_weight: null
  retry_chance: 0
  hard_start_share: 0
  match_weight: 0
  ease_until: 0
  coarse_physics_until: 0
