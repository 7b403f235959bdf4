# @package _global_
# iSEE on MOVi-C.
defaults: [paper-isee-movi-c]
