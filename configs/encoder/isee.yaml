# @package _global_
# iSEE as published, at a laptop's size. The encoders that build on this one share its size and its schedule.
perception:
  form: published
  slots: 12
  feature_width: 64
  decoder_width: 96
  parts: {reduce: true, embed_width: 128, box_style: randsfq, decoder_input_norm: true}
occlusions: {cones: 0, cones_moving: 0}
training:
  encoder: {steps: 1000, batch: 8, learning_rate: 2e-3, weight_decay: 0, clip: 0.05}
  encoder_loss: {frames: 4, patches: 32}
