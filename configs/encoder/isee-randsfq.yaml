# @package _global_
# Both streams carried on by RandSF.Q's transitioner.
defaults: [isee-moments, _self_]
perception:
  transition: {kind: pairs}
  parts: {iterations: 1}
