# @package _global_
defaults: [randsfq, _self_]
perception:
  parts: {preheat: true}
