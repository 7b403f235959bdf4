# @package _global_
# SlotContrast with TEN, which holds the whole slot.
defaults: [slotcontrast, _self_]
perception: {ten: true}
