# @package _global_
# Runs every stage in seconds, to check a set-up. The model that it gives is of no use.
scenes: {thrown: 0, tabletop: 2, assorted: 0, stickers: 0, scenery: 0, frames: 8}
dynamics: {band: 2, window: 5}
occlusions: {cones: 0, cones_moving: 0}
training:
  figure: {steps: 80, batch: 4}
  collages: 32
  votes: {steps: 4, batch: 3}
  encoder: {steps: 4, batch: 2}
  walker: {steps: 4, batch: 2}
  dynamics: {steps: 4, batch: 2}
agent:
  clips: 8
  network: {steps: 200, batch: 8}
  slot_module: {steps: 2, batch: 2}
  warm_up: 8
  play: {episodes: 4}
  moves: {schedule: {steps: 4}}
  pushes: {schedule: {steps: 4}}
  commands: {schedule: {steps: 4}}
  waypoints: {steps: 4}
  walker: {steps: 2, batch: 2}
  trial: 1
