# @package _global_
defaults: [paper-isee-movi-c, _self_]
perception:
  backbone: {size: 518}
training:
  encoder: {batch: 32}
  encoder_loss: {frames: 8}
  walker: {steps: 2000, batch: 16, learning_rate: 1e-3}
