# @package _global_
# Plain tabletop scenes only: from nothing to a model that plans, in minutes on two cores.
scenes: {thrown: 0, tabletop: 80, assorted: 0, stickers: 0, scenery: 0}
occlusions: {cones: 0, cones_moving: 0}
training:
  figure: {steps: 300}
  collages: 512
  votes: {steps: 400}
  encoder: {steps: 400}
  walker: {steps: 60}
  dynamics: {steps: 2000}
