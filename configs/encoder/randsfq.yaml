# @package _global_
# RandSF.Q with the broadcast decoder; `perception.parts.decoder=transformer` gives the published one.
defaults: [slotcontrast, _self_]
perception:
  transition: {kind: pairs}
  parts: {start: gaussian, iterations: 1, raw_state: true}
