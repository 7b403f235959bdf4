# @package _global_
defaults: [paper-isee-lacater, _self_]
perception:
  slots: 16
  backbone: {size: 378}
training:
  walker_loss: {replaced: 1}
