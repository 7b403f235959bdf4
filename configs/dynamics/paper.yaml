# The paper's size, causal and cached.
width: 128
depth: 4
hidden: 512
band: 3
