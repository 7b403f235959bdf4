# @package _global_
defaults: [slotcontrast, _self_]
perception: {ten: true}
