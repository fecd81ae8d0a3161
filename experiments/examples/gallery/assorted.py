"""Energies from further afield, of both real and discrete units."""

import harmonium as hm
import torch
from entry import Entry, OnBits, entry, weights
from torch import Tensor, nn
from torch.nn.functional import one_hot


@entry
class WilsonGauge(Entry):
    """U(1) lattice gauge field, confined; Kanwar et al. 2020; 16 × 16 sites"""

    small = (2,)

    def __init__(self, side: int = 16) -> None:
        super().__init__()
        self.declare(hm.real, 2 * side * side)
        self.beta = weights(side, side)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        a, b = v.view(-1, 2, *self.beta.shape).unbind(1)
        plaquettes = a + b.roll(-1, 1) - a.roll(-1, 2) - b
        return 0.01 * v.square().sum(1) - (self.beta * plaquettes.cos()).sum((1, 2))


@entry
class StillingerWeber(Entry):
    """Three-body term of silicon; Stillinger and Weber 1985; 16 atoms"""

    small = (3,)

    def __init__(self, n: int = 16) -> None:
        super().__init__()
        self.declare(hm.real, 3 * n)
        self.strength, self.decay = weights(1), weights(1)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        x = v.view(len(v), -1, 3)
        bonds = x[:, None] - x[:, :, None]
        r = (bonds.square().sum(3) + 0.01).sqrt()
        near = torch.exp(-self.decay.exp() * r) * (1 - torch.eye(x.shape[1]))
        cosines = torch.einsum("nijc,nikc->nijk", bonds, bonds) / (r[..., None] * r[:, :, None])
        angles = (near[..., None] * near[:, :, None] * (cosines + 1 / 3) ** 2).triu(1).sum((1, 2, 3))
        return 0.5 * v.square().sum(1) + self.strength.exp() * angles


@entry
class SchNet(Entry):
    """One interaction of SchNet; Schütt et al. 2017; 9 atoms, 64 features"""

    small = (3, 3)

    def __init__(self, n: int = 9, k: int = 64) -> None:
        super().__init__()
        self.declare(hm.real, 3 * n)
        self.atoms = weights(n, k)
        self.filters = nn.Sequential(nn.Linear(20, k), nn.Softplus(), nn.Linear(k, k))
        self.readout = nn.Sequential(nn.Linear(k, k), nn.Softplus(), nn.Linear(k, 1))

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        x = v.view(len(v), -1, 3)
        r = ((x[:, None] - x[:, :, None]).square().sum(3, keepdim=True) + 0.01).sqrt()
        messages = self.filters(torch.exp(-4 * (r - torch.linspace(0, 5, 20)) ** 2)) * self.atoms
        return 0.5 * v.square().sum(1) + torch.sum(self.readout(self.atoms + messages.sum(2)), (1, 2))


@entry
class ScaleMixtureField(Entry):
    """Field of Gaussian scale mixtures; Schmidt et al. 2010; 30 × 30, 8 filters, 8 scales"""

    small = (4, 2)

    def __init__(self, side: int = 30, k: int = 8) -> None:
        super().__init__()
        self.declare(hm.real, side * side)
        self.side, self.filters, self.logits = side, nn.Conv2d(1, k, 3, bias=False), weights(k, 1, 1, k)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        u = self.filters(v.view(-1, 1, self.side, self.side))[..., None]
        scales = torch.linspace(-3, 3, len(self.logits))
        experts = torch.logsumexp(self.logits + scales / 2 - scales.exp() * u**2 / 2, 4)
        return 1e-4 * v.square().sum(1) - experts.sum((1, 2, 3))


@entry
class DivisiveNormalisation(Entry):
    """Divisive normalisation, without its Jacobian; Ballé et al. 2016; 8 × 8 patches"""

    small = (3,)

    def __init__(self, d: int = 64) -> None:
        super().__init__()
        self.declare(hm.real, d)
        self.H, self.beta, self.gamma = weights(d, d), weights(d), weights(d, d)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        z = v @ self.H
        return 0.5 * (z / (self.beta.exp() + z.square() @ self.gamma.square()) ** 0.25).square().sum(1)


@entry
class DeepKernelFamily(Entry):
    """Deep kernel exponential family; Wenliang et al. 2019; 22 columns, 30 features, 300 centres"""

    small = (3, 3, 4)

    def __init__(self, d: int = 22, k: int = 30, centres: int = 300) -> None:
        super().__init__()
        self.declare(hm.real, d)
        self.features = nn.Sequential(nn.Linear(d, k), nn.Softplus(), nn.Linear(k, k), nn.Softplus())
        self.centres, self.alpha = nn.Parameter(torch.randn(centres, d)), weights(centres)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        squares = (self.features(v)[:, None] - self.features(self.centres)).square().sum(2)
        return 0.5 * v.square().sum(1) - torch.exp(-squares / 2) @ self.alpha


@entry
class PopulationCoupling(OnBits):
    """Neurons coupled to the population's rate; Gardella et al. 2016; 160 neurons"""

    small = (5,)

    def __init__(self, d: int = 160) -> None:
        super().__init__()
        self.declare(hm.binary, d)
        self.fields = weights(d + 1, d)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return -(self.fields[v.sum(1).long()] * v).sum(1)


@entry
class SharedPartners(OnBits):
    """Random graph with weighted shared partners; Hunter and Handcock 2006; 36 nodes"""

    small = (4,)
    pairs: Tensor

    def __init__(self, n: int = 36) -> None:
        super().__init__()
        self.declare(hm.binary, n * (n - 1) // 2)
        self.register_buffer("pairs", torch.triu_indices(n, n, 1))
        self.n, self.theta = n, weights(3)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        upper = v.new_zeros(len(v), self.n, self.n)
        upper[:, self.pairs[0], self.pairs[1]] = v
        edges = upper + upper.mT
        partners = (upper * (1 - torch.exp(-self.theta[2].exp() * (edges @ edges)))).sum((1, 2))
        return -self.theta[0] * v.sum(1) - self.theta[1] * partners


@entry
class RnnRbm(OnBits):
    """RNN-RBM; Boulanger-Lewandowski et al. 2012; 88 notes given 8 frames, 150 hidden"""

    small = (3, 2, 3)

    def __init__(self, d: int = 88, frames: int = 8, k: int = 150) -> None:
        super().__init__()
        self.visible("now", hm.binary(d))
        self.context("past", hm.binary(frames * d))
        self.hidden("h", hm.binary(k))
        self.columns = (1 + frames) * d
        self.rnn = nn.RNN(d, 100, batch_first=True)
        self.W, self.A, self.B = weights(d, k), weights(100, d), weights(100, k)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        now, past = self.columns_of(v, "now"), self.columns_of(v, "past")
        state = self.rnn(past.reshape(len(v), -1, len(self.W)))[1][0]
        return -torch.sum(now * (state @ self.A), 1) - torch.sum((now @ self.W + state @ self.B) * h["h"], 1)


@entry
class SentenceField(Entry):
    """Convolutional random field of text; Wang and Ou 2017; 16 letters of 27, 32 filters"""

    objective = "pl"
    small = (4, 3, 2)

    def __init__(self, length: int = 16, letters: int = 27, k: int = 32) -> None:
        super().__init__()
        self.visible("v", hm.one_hot(length, letters))
        self.length, self.embedding, self.out = length, weights(letters, k), weights(k)
        self.filters = nn.Conv1d(k, k, 3)

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        words = v.view(len(v), self.length, -1) @ self.embedding
        return torch.relu(self.filters(words.mT)).sum(2) @ self.out

    def rows(self, count: int) -> Tensor:
        letters = len(self.embedding)
        return one_hot(torch.randint(letters, (count, self.length)), letters).flatten(1).float()
