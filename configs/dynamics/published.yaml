# The paper's size in the published form, which reruns its whole window for each step.
defaults: [paper, _self_]
causal: false
