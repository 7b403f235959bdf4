# @package training.encoder_loss
cycle: icc
