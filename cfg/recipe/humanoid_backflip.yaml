# @package _global_
defaults:
  - override /task: imitate

character: humanoid
motion: deepmimic/backflip
