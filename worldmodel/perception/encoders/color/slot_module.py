"""An agent's encoder: two-stream slot attention on the pixels that differ from the backdrop.

    exp(M_kn) = a_k(colour_n) spotlight(p_k, x_n)

A slot's appearance a is its distribution over colours, so an object may have several. Each connected region gets a
slot, and slots compete for pixels only where their objects touch. Learning contact takes tens of thousands of
frames with exact positions, so there is no backbone.
"""

from collections.abc import Callable

import cv2
import numpy as np

from worldmodel.errors import WorldModelError
from worldmodel.perception.encoders.color.background import BackgroundModel, figure
from worldmodel.perception.shape import PLACE, SIZE, SLOT_WIDTH, Sight, measure

LEVELS, BINS = 8, 8**3
FLOOR, STRANGE = 1e-4, 0.01  # Beside a slot's commonest colour: one that it never had; one that it does not explain.
ANYWHERE = 0.01  # The spotlight of a slot that is out of sight.
MOST_FIXTURE = 0.3  # Of the image.
SMALLEST = 8  # In pixels.
BRIDGE = np.ones((4, 4), np.uint8)  # A thin line of scenery in front of an object does not cut it in two.
ALIKE, APART_FRAMES = 0.8, 3  # Slots this alike merge when they touch, unless seen apart this often.
BLUR = 0.8 * np.eye(LEVELS) + 0.1 * (np.eye(LEVELS, k=1) + np.eye(LEVELS, k=-1))
SPREAD = np.kron(BLUR, np.kron(BLUR, BLUR)).astype(np.float32)


def colour_bins(colours: np.ndarray) -> np.ndarray:
    return (colours // (256 // LEVELS)) @ LEVELS ** np.arange(3)


def appearance(bins: np.ndarray) -> np.ndarray:
    """The distribution (512,) of some pixels' colours, a little blurred."""
    counts = np.bincount(bins, minlength=BINS)
    present = np.flatnonzero(counts)
    return counts[present] @ SPREAD[present] / len(bins)


class PixelSlots:
    """Follows one episode. `known` (M, 512) gives the first slots an appearance to look for, wherever it is."""

    def __init__(self, backdrop: BackgroundModel, count: int, known: np.ndarray | None = None) -> None:
        self.backdrop, self.count = backdrop, count
        self.looks, self.slots = np.zeros((count, BINS)), np.zeros((count, SLOT_WIDTH), np.float32)
        self.velocity, self.apart = np.zeros((count, 2)), np.zeros((count, count), int)
        self.idle = np.full(count, np.inf)  # Frames since the slot showed.
        self.births = 0
        self.plate: np.ndarray | None = None
        self.fixture = np.zeros((backdrop.size,) * 2, bool)  # Scenery that the backdrop lacks, such as a roof.
        if known is not None:
            self.looks[: len(known)] = known

    def _empty_scene(self, frame: np.ndarray) -> np.ndarray:
        """From the first frame. A piece of figure that is far larger than all the objects of play is scenery."""
        plate, most = self.backdrop.plate(frame), 0.02 + 4 * float(self.backdrop.usual_figure)
        if not self.fixture.any():
            pieces = cv2.connectedComponents(figure(frame, plate))[1].astype(int)
            self.fixture = (np.bincount(pieces.ravel()) > most * pieces.size)[pieces] & (pieces > 0)
            self._scenery = frame[self.fixture]
        plate[self.fixture] = self._scenery
        if self.fixture.mean() > MOST_FIXTURE or figure(frame, plate).mean() > most:
            raise WorldModelError(
                "the image does not show the scene that this agent was trained in; see `worldmodel train all --env`"
            )
        return plate

    def _regions(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The flat index of each figure pixel, its connected piece, and its region of pieces that nearly touch."""
        if self.plate is None:
            self.plate = self._empty_scene(frame)
        mask = figure(frame, self.plate)
        where = np.flatnonzero(mask.view(bool))
        pieces, regions = (cv2.connectedComponents(m)[1].ravel()[where] for m in (mask, cv2.dilate(mask, BRIDGE)))
        kept = np.bincount(regions)[regions.astype(int)] >= SMALLEST
        return where[kept], pieces[kept], np.unique_inverse(regions[kept]).inverse_indices

    def _attend(self, live: np.ndarray, bins: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How well (L, N) each live slot's appearance fits each pixel, and its spotlight there; both at most 1."""
        offset = points.view(complex)[:, 0] - (self.slots[live, PLACE] + self.velocity[live]).view(complex)
        reach = 2 * np.exp(self.slots[live, SIZE, None]) + 0.05
        spotlight = np.where(self.idle[live, None], ANYWHERE, (1 + (offset.real**2 + offset.imag**2) / reach**2) ** -2)
        looks = self.looks[live]
        return (looks / looks.max(1, keepdims=True) + FLOOR)[:, bins], spotlight

    def _homes(self, live: np.ndarray, fit: np.ndarray, spotlight: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """Each live slot's region, or -1 if it does not show. Of two slots on one object, the second is dropped."""
        shares = fit * spotlight * (fit > STRANGE)
        shares /= shares.sum(0) + 1e-4
        members = (regions[:, None] == np.arange(regions.max(initial=0) + 1)).astype(float)
        homes = ((shares * np.sqrt(fit * spotlight)) @ members).argmax(1)
        homes[(shares @ members)[np.arange(len(live)), homes] < SMALLEST / 2] = -1
        together, shown = homes[:, None] == homes, (homes >= 0) & (homes[:, None] >= 0)
        self.apart[np.ix_(live, live)] += shown & ~together
        roots = np.sqrt(self.looks[live])
        same = shown & together & (roots @ roots.T > ALIKE) & (self.apart[np.ix_(live, live)] < APART_FRAMES)
        dropped = np.tril(same, -1).any(1)
        self.looks[live[dropped]], self.idle[live[dropped]], homes[dropped] = 0, np.inf, -1
        return homes

    def _vacancy(self, owners: np.ndarray) -> int | None:
        """An unused slot, or else the one that has been out of sight longest."""
        free = np.setdiff1d(np.arange(self.count), owners)
        if not len(free):
            return None
        slot = int(free[np.where(self.looks[free].any(1), self.idle[free].clip(max=1e9), np.inf).argmax()])
        self.apart[slot] = self.apart[:, slot] = self.looks[slot] = 0
        self.idle[slot], self.births = np.inf, self.births + 1
        return slot

    def elsewhere(self, image: np.ndarray) -> Sight:
        """The objects of another image of this scene, told apart by the appearances learnt so far."""
        other = PixelSlots(self.backdrop, self.count, self.looks[self.looks.any(1)])
        other.fixture, other._scenery = self.fixture, self._scenery
        return other.step(image)

    def step(self, frame: np.ndarray, hold: Callable[[Sight], np.ndarray] | None = None) -> Sight:
        """A slot that is out of sight keeps its last values. Those (K,) that `hold` picks keep their appearance."""
        side, (where, pieces, regions) = len(frame), self._regions(frame)
        bins, live = colour_bins(frame.reshape(-1, 3)[where]), np.flatnonzero(self.looks.any(1))
        fit, spotlight = self._attend(live, bins, (np.stack([where % side, where // side], -1) + 0.5) * 2 / side - 1)
        homes = self._homes(live, fit, spotlight, regions)
        fit *= homes[:, None] == regions
        owners = np.append(live, -1)[np.vstack([fit * spotlight, np.full(len(where), 1e-30)]).argmax(0)]
        strange = fit.max(0, initial=0) < STRANGE

        born = False
        for piece in np.flatnonzero(np.bincount(pieces, strange) >= np.maximum(SMALLEST, 0.3 * np.bincount(pieces))):
            if (vacant := self._vacancy(owners)) is not None:
                owners[strange & (pieces == piece)], born = vacant, True
        masks = np.zeros(side * side, np.uint8)
        masks[where] = owners + 1
        sight = measure(frame, masks.reshape(side, side), self.count)

        for slot in np.flatnonzero(sight.active if hold is None else sight.active & ~hold(sight)):
            own = owners == slot
            alone = own.sum() == (regions == regions[own.argmax()]).sum()
            if alone or not self.looks[slot].any():  # A birth may mean that two objects have parted: start afresh.
                self.looks[slot] += (1 if born else 0.3) * (appearance(bins[own]) - self.looks[slot])
        self.velocity = (sight.slots - self.slots)[:, PLACE].astype(float) * (sight.active & (self.idle == 0))[:, None]
        self.slots = np.where(sight.active[:, None], sight.slots, self.slots)
        self.idle = np.where(sight.active, 0, self.idle + 1)
        return sight._replace(slots=self.slots)
