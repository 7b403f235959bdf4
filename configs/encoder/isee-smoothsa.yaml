# @package _global_
# iSEE with RandSF.Q's transitioner, and SmoothSA's preheater on both streams.
defaults: [isee-randsfq, _self_]
perception:
  parts: {preheat: true, box_style: smoothsa}
