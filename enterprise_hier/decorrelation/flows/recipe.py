"""How flows are built and trained."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import InputError


@dataclass(frozen=True)
class Recipe:
    """How flows are built and trained. The defaults are the paper's; `Recipe.tuned()` is ours.

    Parameters
    ----------
    draws, validation
        Draws from the prior, and the share of them that is held out.
    rescale
        "unit" maps each variable to [0, 1]. "normal" maps bounded ones to the real line and
        whitens, and after training matches the marginals of θ to the prior's.
    blocks, hidden, depth
        Masked affine blocks, with a random permutation between them; their hidden units and residual layers.
    base
        "normal" or "uniform".
    patience, max_epochs
        Training stops after `patience` epochs without a better validation loss, and keeps the best.
    steps
        If given, train instead for this many batches on a one-cycle schedule (a quarter as many for Λ̃).
    block
        "affine", or "skew" for blocks that also bend each variable, start as the identity and reverse the order.
    """

    draws: int = 20_000
    validation: float = 0.1
    rescale: str = "unit"
    blocks: int = 3
    hidden: int = 32
    depth: int = 2
    base: str = "normal"
    batch_size: int = 256
    learning_rate: float = 1e-3
    patience: int = 20
    max_epochs: int = 1000
    steps: int | None = None
    block: str = "affine"

    def __post_init__(self) -> None:
        ranges = {
            "draws": (100, 10**7),
            "blocks": (1, 64),
            "hidden": (2, 4096),
            "depth": (0, 16),
            "batch_size": (2, 10**7),
        }
        ranges |= {"patience": (1, 10**6), "max_epochs": (1, 10**6)} | (
            {} if self.steps is None else {"steps": (10, 10**7)}
        )
        for name, (low, high) in ranges.items():
            if not isinstance(value := getattr(self, name), int | np.integer) or not low <= value <= high:
                raise InputError(f"A recipe's {name} must be a whole number from {low} to {high}, not {value!r}.")
        for name, choices in {
            "rescale": ("unit", "normal"),
            "base": ("normal", "uniform"),
            "block": ("affine", "skew"),
        }.items():
            if getattr(self, name) not in choices:
                raise InputError(f"A recipe's {name} must be one of {choices}, not {getattr(self, name)!r}.")
        if not (1 <= self.validation * self.draws <= self.draws - 2 and self.learning_rate > 0):
            raise InputError("A recipe needs a validation share between 0 and 1, and a positive learning rate.")

    @classmethod
    def tuned(cls, **changes: Any) -> "Recipe":
        tuned = cls(
            300_000,
            0.01,
            "normal",
            blocks=2,
            hidden=48,
            depth=1,
            batch_size=1024,
            learning_rate=1e-2,
            steps=800,
            block="skew",
        )
        return replace(tuned, **changes)
