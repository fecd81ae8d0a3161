"""Energies of bits, spins and counts, each written as its source prints it."""

import harmonium as hm
import torch
from entry import Entry, OnBits, OnSpins, entry, weights
from torch import Tensor, nn
from torch.nn.functional import softplus


@entry
class DenseAssociativeMemory(OnSpins):
    """Dense associative memory; Krotov and Hopfield 2016; 784 spins, 200 memories"""

    small = (6, 4)

    def __init__(self, d: int = 784, k: int = 200) -> None:
        super().__init__()
        self.declare(hm.spin, d)
        self.memories = weights(d, k)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return -(v @ self.memories).relu().pow(3).sum(1)


@entry
class SummedOutRbm(OnBits):
    """An RBM's free energy, written out; Freund and Haussler 1992; 784 bits, 500 features"""

    small = (6, 4)

    def __init__(self, d: int = 784, k: int = 500) -> None:
        super().__init__()
        self.declare(hm.binary, d)
        self.W, self.b, self.c = weights(d, k), weights(d), weights(k)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return -v @ self.b - softplus(v @ self.W + self.c).sum(1)


@entry
class SaturatedRbm(OnBits):
    """RBM with saturated weights; Smolensky 1986; 200 bits, 200 hidden, weights of about 15"""

    small = (6, 3)

    def __init__(self, d: int = 200, k: int = 200) -> None:
        super().__init__()
        self.declare(hm.binary, d)
        self.hidden("h", hm.binary(k))
        self.W = nn.Parameter(15 * torch.randn(d, k))

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return -((v @ self.W) * h["h"]).sum(1)


@entry
class GatedRbm(OnBits):
    """Factored gated RBM; Memisevic and Hinton 2010; 169 bits given 169, 200 factors, 100 hidden"""

    small = (4, 3, 3)

    def __init__(self, d: int = 169, factors: int = 200, k: int = 100) -> None:
        super().__init__()
        self.visible("y", hm.binary(d))
        self.context("x", hm.binary(d))
        self.hidden("h", hm.binary(k))
        self.columns = 2 * d
        self.A, self.B, self.C = weights(d, factors), weights(d, factors), weights(k, factors)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        x, y = self.columns_of(v, "x"), self.columns_of(v, "y")
        return -((x @ self.A) * (y @ self.B) * (h["h"] @ self.C)).sum(1)


@entry
class ConwayMaxwellPoisson(Entry):
    """Conway–Maxwell–Poisson field; Inouye et al. 2017; 100 counts"""

    objective = "pl"
    small = (4,)

    def __init__(self, d: int = 100) -> None:
        super().__init__()
        self.declare(lambda columns: hm.counts_up_to(columns, 20), d)
        self.J, self.b, self.dispersion = weights(d, d, scale=0.1), weights(d), weights(d)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return torch.lgamma(v + 1) @ self.dispersion.exp() - v @ self.b - ((v @ self.J) * v).sum(1)

    def rows(self, count: int) -> Tensor:
        return torch.randint(6, (count, self.columns)).float()


@entry
class DilutedThreeSpin(OnSpins):
    """Diluted three-spin glass; Ricci-Tersenghi et al. 2001; 500 spins, 5,000 triples"""

    small = (6, 8)
    triples: Tensor

    def __init__(self, d: int = 500, terms: int = 5000) -> None:
        super().__init__()
        self.declare(hm.spin, d)
        self.register_buffer("triples", torch.rand(terms, d).argsort(1)[:, :3].T.contiguous())
        self.J = weights(terms)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        i, j, k = self.triples
        return -(v[:, i] * v[:, j] * v[:, k]) @ self.J


@entry
class NetworkOnBits(OnBits):
    """Network on bits; Dai et al. 2020; 32 bits, three layers of 256"""

    small = (5, 4)

    def __init__(self, d: int = 32, k: int = 256) -> None:
        super().__init__()
        self.declare(hm.binary, d)
        layers = [nn.Linear(d, k), nn.SiLU(), nn.Linear(k, k), nn.SiLU(), nn.Linear(k, k), nn.SiLU()]
        self.network = nn.Sequential(*layers, nn.Linear(k, 1))

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return torch.squeeze(self.network(v), 1)


@entry
class TransformerOnBits(OnBits):
    """Transformer layer on bits; Vaswani et al. 2017; 32 tokens of width 32"""

    small = (4, 4)

    def __init__(self, d: int = 32, width: int = 32) -> None:
        super().__init__()
        self.declare(hm.binary, d)
        self.token, self.place, self.out = weights(1, width), weights(d, width), weights(width)
        self.layer = nn.TransformerEncoderLayer(width, 2, 2 * width, 0, "gelu", batch_first=True)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return torch.mean(self.layer(v[:, :, None] * self.token + self.place), 1) @ self.out


@entry
class KPairwise(OnBits):
    """K-pairwise model of a retina; Tkačik et al. 2014; 120 neurons"""

    small = (5,)

    def __init__(self, d: int = 120) -> None:
        super().__init__()
        self.declare(hm.binary, d)
        self.J, self.V = weights(d, d), weights(d + 1)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return -((v @ self.J) * v).sum(1) - self.V[v.sum(1).long()]
