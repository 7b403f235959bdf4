# @package training.encoder_loss
cycle: ecc
