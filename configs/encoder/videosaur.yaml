# @package _global_
# Temporal similarity in the place of contrast.
defaults: [slotcontrast, _self_]
training:
  encoder_loss: {contrast: 0, similarity: 0.1}
