"""The hyperparameters of a training run, and its learning rate as a function of the loss history."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..arguments import validate_choice, validate_integer, validate_positive

_PLATEAU_EPOCH_COUNT = 50
_PLATEAU_FACTOR = 0.8
_PLATEAU_RELATIVE_THRESHOLD = 1e-4


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The hyperparameters of a `Trainer`.

    Attributes:
        epochs: the number of epochs.
        batch: the number of samples in a batch.
        learning_rate: the initial learning rate.
        seed: the seed of the order of the samples.
        decay: "cosine" lowers the learning rate to 0 along half a period of a cosine. "plateau" multiplies it by 0.8
            whenever the loss has not improved for more than 50 epochs.
        optimiser: "adam", or "soap" for Adam in the eigenbasis of the gradients' second moments.

    Raises:
        ValueError: if a value is out of range.

    Examples:
        >>> from fnocheck.impl import Schedule
        >>> schedule = Schedule(epochs=2, batch=16, learning_rate=0.5)
        >>> schedule.compute_learning_rate(history=[1.0], epoch_fraction=0)
        0.25
    """

    epochs: int
    batch: int
    learning_rate: float
    seed: int = 0
    decay: Literal["cosine", "plateau"] = "cosine"
    optimiser: Literal["adam", "soap"] = "adam"

    def __post_init__(self) -> None:
        validate_integer("epochs", self.epochs, 1, 10**6)
        validate_integer("batch", self.batch, 1, 2**20)
        validate_integer("seed", self.seed, 0, 2**63 - 1)
        validate_positive("learning_rate", self.learning_rate)
        validate_choice("decay", self.decay, ("cosine", "plateau"))
        validate_choice("optimiser", self.optimiser, ("adam", "soap"))

    def compute_learning_rate(self, history: Sequence[float], epoch_fraction: float) -> float:
        """Return the learning rate after the epochs whose losses are `history`, and `epoch_fraction` of the next."""
        if self.decay == "cosine":
            progress = (len(history) + epoch_fraction) / self.epochs
            return self.learning_rate * (1 + math.cos(math.pi * progress)) / 2
        # This is the rule of torch's ReduceLROnPlateau, recomputed from `history` so that it has no state to save.
        learning_rate = self.learning_rate
        best_loss = math.inf
        stalled_epoch_count = 0
        for loss in history:
            stalled_epoch_count += 1
            if loss < best_loss * (1 - _PLATEAU_RELATIVE_THRESHOLD):
                best_loss = loss
                stalled_epoch_count = 0
            if stalled_epoch_count > _PLATEAU_EPOCH_COUNT:
                learning_rate *= _PLATEAU_FACTOR
                stalled_epoch_count = 0
        return learning_rate
