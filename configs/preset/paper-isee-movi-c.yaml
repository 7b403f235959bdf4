# @package _global_
defaults: [_published, _self_]
perception:
  backbone:
    name: rmdocherty/dino-saw
    revision: main
    size: 336
    file: nope_coco_dv2_vits14_reg4.pth
    sha256: 9a6e3e4a2359fc7227d70c6db1660566ec0c3ec0af995bb5cf058d94fad6f623
