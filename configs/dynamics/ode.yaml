# @package _global_
# Continuous time. It trains on runs of 24 frames, of which it sees an uneven choice.
dynamics: {continuous: true, window: 23}
training:
  dynamics: {steps: 4500, batch: 64, learning_rate: 5e-3}
