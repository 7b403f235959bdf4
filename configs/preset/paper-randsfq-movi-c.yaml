# @package _global_
# With ICC. It starts from the first frame's TRUE BOXES, as published, so its scores do not compare with the others'.
defaults: [_published, _self_]
perception:
  appearance_width: 256
  ten: false
  backbone: {final_norm: false}
  transition: {kind: pairs, ages: 6}
  parts:
    position: none
    start: boxes
    iterations: 1
    raw_state: true
    embed_width: 384
    grid_width: 384
    decoder: transformer
    decoder_depth: 4
training:
  encoder: {steps: 50000, batch: 8, learning_rate: 5e-5, warm_up: 0.05, decay: cosine}
  encoder_loss: {frames: 6, cycle: icc}
dynamics: {action: slot}
