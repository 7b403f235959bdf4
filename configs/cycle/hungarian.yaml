# @package training.encoder_loss
cycle: hungarian
