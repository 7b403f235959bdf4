# @package _global_
defaults: [paper-randsfq-ytvis, _self_]
perception:
  parts: {preheat: true, box_style: smoothsa}
