# @package training.encoder_loss
cycle: none
