"""Energies of real values, each written as its source prints it."""

import harmonium as hm
import torch
from entry import Entry, entry, weights
from torch import Tensor, nn


@entry
class KernelFamily(Entry):
    """Kernel exponential family; Sriperumbudur et al. 2017; 22 columns, 300 centres"""

    small = (3, 4)

    def __init__(self, d: int = 22, k: int = 300) -> None:
        super().__init__()
        self.declare(hm.real, d)
        self.centres, self.alpha = nn.Parameter(torch.randn(k, d)), weights(k)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        kernel = torch.exp(-(torch.cdist(v, self.centres) ** 2) / (2 * self.columns))
        return 0.5 * v.square().sum(1) - kernel @ self.alpha


@entry
class SpectralField(Entry):
    """Quartic field with a learned spectrum; Marchand et al. 2023; 16 × 16"""

    small = (3,)

    def __init__(self, side: int = 16) -> None:
        super().__init__()
        self.declare(hm.real, side * side)
        self.s, self.quartic = weights(side, side), nn.Parameter(torch.tensor(0.1))

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        spectrum = torch.fft.fft2(v.view(-1, *self.s.shape), norm="ortho")
        return torch.sum(self.s.exp() * spectrum.abs() ** 2, (1, 2)) + self.quartic * v.pow(4).sum(1)


@entry
class TopographicIca(Entry):
    """Topographic ICA; Hyvärinen et al. 2001; 256 filters, pools of 3 × 3 on a torus"""

    small = (3,)
    pools: Tensor

    def __init__(self, side: int = 16) -> None:
        super().__init__()
        self.declare(hm.real, side * side)
        self.W = weights(side * side, side * side)
        ring = sum((torch.eye(side).roll(shift, 0) for shift in (-1, 1)), torch.eye(side))
        self.register_buffer("pools", torch.kron(ring, ring))

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return ((v @ self.W).square() @ self.pools + 0.01).sqrt().sum(1)


@entry
class LennardJones(Entry):
    """Lennard-Jones cluster, softened; Köhler et al. 2020; 55 particles"""

    small = (4,)
    pairs: Tensor

    def __init__(self, n: int = 55) -> None:
        super().__init__()
        self.declare(hm.real, 3 * n)
        self.register_buffer("pairs", torch.triu_indices(n, n, 1))
        self.log_depth, self.log_size = nn.Parameter(torch.tensor(0.0)), nn.Parameter(torch.tensor(-1.0))

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        x = v.view(len(v), -1, 3)
        squares = (x[:, self.pairs[0]] - x[:, self.pairs[1]]).square().sum(2) + 0.1
        sixth = (self.log_size.exp() / squares) ** 3
        return 4 * self.log_depth.exp() * (sixth.square() - sixth).sum(1) + 0.5 * v.square().sum(1)


@entry
class BeadChain(Entry):
    """Chain with bonds and bending; Kremer and Grest 1990; 200 beads"""

    small = (4,)

    def __init__(self, n: int = 200) -> None:
        super().__init__()
        self.declare(hm.real, 3 * n)
        self.stretch, self.bend = weights(n - 1), weights(n - 2)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        bonds = v.view(len(v), -1, 3).diff(dim=1)
        lengths = (bonds.square().sum(2) + 1e-3).sqrt()
        cosines = (bonds[:, 1:] * bonds[:, :-1]).sum(2) / (lengths[:, 1:] * lengths[:, :-1])
        return (lengths - 1).square() @ self.stretch.exp() - cosines @ self.bend + 0.01 * v.square().sum(1)


@entry
class ModernHopfield(Entry):
    """Continuous Hopfield network; Ramsauer et al. 2021; 256 columns, 1,000 patterns"""

    small = (3, 4)

    def __init__(self, d: int = 256, k: int = 1000) -> None:
        super().__init__()
        self.declare(hm.real, d)
        self.patterns = weights(d, k)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return 0.5 * v.square().sum(1) - torch.logsumexp(v @ self.patterns, 1)


@entry
class EnergyTransformer(Entry):
    """Energy Transformer's attention; Hoover et al. 2023; 16 tokens of width 16, 2 heads"""

    small = (3, 4)

    def __init__(self, tokens: int = 16, width: int = 16) -> None:
        super().__init__()
        self.declare(hm.real, tokens * width)
        self.keys, self.queries = weights(width, 2, width // 2), weights(width, 2, width // 2)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        x = v.view(len(v), -1, len(self.keys))
        g = nn.functional.layer_norm(x, x.shape[2:])
        keys, queries = (torch.einsum("nbd,dhy->nhby", g, w) for w in (self.keys, self.queries))
        attention = torch.einsum("nhby,nhcy->nhbc", keys, queries)
        return 0.5 * v.square().sum(1) - torch.logsumexp(attention, 2).sum((1, 2))


@entry
class IndependentSubspaces(Entry):
    """Independent subspace analysis; Hyvärinen and Hoyer 2000; 256 filters, subspaces of 4"""

    small = (8,)

    def __init__(self, d: int = 256) -> None:
        super().__init__()
        self.declare(hm.real, d)
        self.W = weights(d, d)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return ((v @ self.W).view(len(v), -1, 4).square().sum(2) + 0.1).sqrt().sum(1)


@entry
class ReconstructionError(Entry):
    """An autoencoder's squared error; Zhai et al. 2016; 100 columns, 200 features"""

    small = (6, 4)

    def __init__(self, d: int = 100, k: int = 200) -> None:
        super().__init__()
        self.declare(hm.real, d)
        self.W = weights(d, k)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return (v - torch.sigmoid(v @ self.W) @ self.W.T).square().sum(1)


@entry
class PatchMixture(Entry):
    """Gaussian mixture of patches; Zoran and Weiss 2011; 8 × 8, 50 components"""

    small = (4, 3)

    def __init__(self, d: int = 64, k: int = 50) -> None:
        super().__init__()
        self.declare(hm.real, d)
        self.means, self.factors, self.logits = weights(k, d), weights(k, d, d), weights(k)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        whitened = torch.einsum("nkd,kde->nke", v[:, None] - self.means, self.factors)
        return -torch.logsumexp(self.logits - 0.5 * whitened.square().sum(2), 1)


@entry
class AtomicNetwork(Entry):
    """Networks on radial symmetry functions; Behler and Parrinello 2007; 21 atoms, 16 functions"""

    small = (3, 2)

    def __init__(self, n: int = 21, k: int = 16) -> None:
        super().__init__()
        self.declare(hm.real, 3 * n)
        self.k, self.network = k, nn.Sequential(nn.Linear(k, 2 * k), nn.Tanh(), nn.Linear(2 * k, 1))

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        x = v.view(len(v), -1, 3)
        r = ((x[:, :, None] - x[:, None]).square().sum(3, keepdim=True) + 0.01).sqrt()
        functions = torch.exp(-((r - torch.linspace(0, 4, self.k)) ** 2)).sum(2)
        return 0.5 * v.square().sum(1) + torch.sum(self.network(functions), (1, 2))


@entry
class RecurrentField(Entry):
    """LSTM as a sequence's energy; Hochreiter and Schmidhuber 1997; 20 steps of 2, 32 cells"""

    small = (3, 2)

    def __init__(self, steps: int = 20, k: int = 32) -> None:
        super().__init__()
        self.declare(hm.real, 2 * steps)
        self.cells, self.out = nn.LSTM(2, k, batch_first=True), weights(k)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return 0.5 * v.square().sum(1) + torch.sum(self.cells(v.view(len(v), -1, 2))[0] @ self.out, 1)
