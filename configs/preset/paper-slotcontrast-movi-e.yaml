# @package _global_
defaults: [paper-slotcontrast-movi-c, _base-backbone, _self_]
perception:
  slots: 16
  appearance_width: 128
  parts: {grid_width: 128}
training:
  encoder: {steps: 300000, warm_up: 0.00833}
