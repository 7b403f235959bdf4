# @package training.encoder_loss
cycle: ncr
