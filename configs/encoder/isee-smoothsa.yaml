# @package _global_
# The same, with both streams preheated.
defaults: [isee-randsfq, _self_]
perception:
  parts: {preheat: true}
