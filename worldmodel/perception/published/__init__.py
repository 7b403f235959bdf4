"""The iSEE encoder and decoder exactly as published. They take the authors' weights, or train on a GPU."""
