# @package _global_
# For agents only: background subtraction, and slots by colour. It is the baseline, and needs a fixed camera.
agent: {encoder: color}
