# @package _global_
# One vector per slot. It has no other way to place an object, so its features keep their position.
defaults: [isee, _self_]
perception:
  appearance_width: 64
  position_rank: 0
  ten: false
  parts: {position: none, decoder: broadcast}
dynamics: {action: slot}
