"""What each energy of the gallery declares, and the list of them all."""

from collections.abc import Callable

import harmonium as hm
import torch
from torch import Tensor, nn


class Entry(hm.Model):
    """An energy from the literature. Its arguments default to a size that its source would use."""

    objective = "sm"
    small: tuple[int, ...]
    """Arguments at which brute force is quick."""

    def rows(self, count: int) -> Tensor:
        """Random rows of the right kind. An entry with other than real units says how to draw them."""
        return torch.randn(count, self.columns)

    def declare(self, units: Callable[[int], hm.Units], columns: int) -> None:
        self.visible("v", units(columns))
        self.columns = columns


class OnBits(Entry):
    objective = "pl"

    def rows(self, count: int) -> Tensor:
        return torch.randint(2, (count, self.columns)).float()


class OnSpins(OnBits):
    def rows(self, count: int) -> Tensor:
        return 2 * super().rows(count) - 1


def weights(*shape: int, scale: float = 1) -> nn.Parameter:
    """Random, so that a product with a vector of ones has about this size."""
    return nn.Parameter(scale * torch.randn(shape) / shape[0] ** 0.5)


GALLERY: list[type[Entry]] = []


def entry(model: type[Entry]) -> type[Entry]:
    GALLERY.append(model)
    return model
