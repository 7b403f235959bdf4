# @package _global_
# The default, with RandSF.Q's transitioner on its appearance stream.
perception:
  transition: {kind: pairs}
