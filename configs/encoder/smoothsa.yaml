# @package _global_
# RandSF.Q with SmoothSA's preheater on the first frame's queries.
defaults: [randsfq, _self_]
perception:
  parts: {preheat: true, box_style: smoothsa}
