# @package _global_
# It starts from TRUE BOXES.
defaults: [paper-randsfq-movi-e, _self_]
perception:
  parts: {preheat: true, box_style: smoothsa}
