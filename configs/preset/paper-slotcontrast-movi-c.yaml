# @package _global_
defaults: [_published, _self_]
perception:
  appearance_width: 64
  ten: false
  backbone: {name: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056, size: 336, final_norm: false}
  parts: {position: none, decoder: broadcast}
dynamics: {action: slot}
