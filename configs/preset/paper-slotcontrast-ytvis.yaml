# @package _global_
defaults: [paper-slotcontrast-movi-c, _base-backbone, _self_]
perception:
  slots: 8
  backbone: {size: 518}
training:
  encoder: {learning_rate: 8e-4}
