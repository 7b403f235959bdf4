# @package _global_
# iSEE with a position stream that is the attention's mean, and so needs no training.
defaults: [isee, _self_]
perception:
  parts: {position: moments}
