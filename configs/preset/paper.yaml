# @package _global_
# The published iSEE encoder for MOVi-C, on the position-free backbone. It needs a GPU.
perception:
  form: published
  slots: 12
  decoder_width: 1024
  backbone:
    name: rmdocherty/dino-saw
    revision: main
    size: 336
    file: nope_coco_dv2_vits14_reg4.pth
    sha256: 9a6e3e4a2359fc7227d70c6db1660566ec0c3ec0af995bb5cf058d94fad6f623
occlusions: {cones: 0, cones_moving: 0}
training:
  encoder: {steps: 100000, batch: 64, learning_rate: 4e-4, weight_decay: 0, clip: 0.05}
  encoder_loss: {frames: 4, patches: 576}
