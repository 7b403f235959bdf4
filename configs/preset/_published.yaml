# @package _global_
# What the published presets share. They need a GPU.
perception:
  form: published
  slots: 12
  decoder_width: 1024
  parts: {box_style: randsfq, decoder_input_norm: true}
occlusions: {cones: 0, cones_moving: 0}
training:
  encoder:
    {steps: 100000, batch: 64, learning_rate: 4e-4, weight_decay: 0, clip: 0.05, warm_up: 0.025, decay: halving, beta2: 0.999}
  # A random choice of patches is decoded, which gives the loss of a full decode in expectation.
  encoder_loss: {frames: 4, patches: 96, cycle: none}
  dynamics: {steps: 30000, batch: 128, learning_rate: 2e-4}
dynamics: {width: 128, depth: 4, hidden: 512, band: 3}
