# @package _global_
defaults: [paper-randsfq-movi-c, _self_]
perception:
  slots: 8
  transition: {ages: 5}
  parts: {start: gaussian}
training:
  encoder_loss: {frames: 5}
