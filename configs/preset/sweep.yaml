# @package _global_
# What `sweep` trains on: scenes after MOVi-C.
scenes: {tabletop: 0, assorted: 0, stickers: 0, scenery: 0}
training:
  dynamics: {steps: 2000}
