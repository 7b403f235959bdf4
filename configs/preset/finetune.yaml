# @package _global_
# Short and gentle schedules, for going on from a trained model. `train --from` uses them.
training:
  collages: 640
  votes: {steps: 400, learning_rate: 1e-3, weight_decay: 0}
  encoder: {steps: 100, learning_rate: 5e-4, weight_decay: 0}
  walker: {steps: 30, learning_rate: 2e-3}
  walker_loss: {clips: 24}
  dynamics: {steps: 100, learning_rate: 2e-4, weight_decay: 0}
