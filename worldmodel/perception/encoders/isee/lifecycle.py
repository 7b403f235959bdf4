"""One slot per object: the settings by which slots compete, are born and merge."""

from dataclasses import dataclass


@dataclass
class LifecycleConfig:
    """Affinities and logits are log-odds. Sizes are in cells' worth of foreground."""

    # Competition.
    colour: float = 1.4  # The weight of a slot's own colours in its attention logit.
    other_region: float = 6.0  # Taken off that logit outside the slot's own region.
    kin: float = 3.0  # A cell whose offset affinity with the slot is below this is penalised:
    dissent: float = 0.8  # by this much per unit,
    most_dissent: float = 5.0  # up to this.
    furthest: float = 4.0  # The most that distance takes off the logit of a slot that has lost sight of its object.
    recall: float = 0.0  # The affinity above which such a slot, and not a new one, is given an unexplained object.
    rival: float = 3.5  # How much more it needs, once it has long been away, to compete with other slots.

    # Birth.
    unexplained: float = -5.5  # The logit below which a cell counts as unexplained.
    least_visible: float = 0.6  # The size that keeps a slot visible, or that starts one in a new region.
    least_split: float = 2.0  # The size that starts a slot in a region that already has one;
    split_share: float = 0.4  # or, if that is more, this times the root of the region's size.

    # Merging.
    merge: float = 2.5  # Touching slots merge when their offset affinity passes this,
    merge_likeness: float = 0.5  # with this much of their appearance affinity added,
    memory: float = 0.2  # and this much of each earlier frame's margin;
    apart_frames: float = 2.0  # unless they were seen apart this often.
    rejoin: float = 1.5  # A margin that undoes some of that.
