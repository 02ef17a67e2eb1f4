"""The start of `Sampled` where barriers keep the wells apart: a ground state in each, and then the lowest of all their
levels. From one common ground state, training settles in the lowest well and skips the modes of the others."""

import math
from typing import Any

import numpy as np
import torch

from .ansatz import DeepModes
from .domains import Box
from .forms import rayleigh_ritz
from .jets import Products
from .sampled import Sampled
from .sampling import BINS
from .wells import MOST_WELLS
from .window import Window

FINE = 16  # points in each of the sampler's bins


class WellByWell(Sampled):
    @staticmethod
    def suits(window: Window, method: Any) -> bool:
        few = window.apart is not None and len(window.apart.x) <= MOST_WELLS
        return few and isinstance(window.shape, Box) and method.own_exponents

    def _ground_network(self) -> DeepModes:
        """A Gaussian in each well, or on a periodic axis exp(κ cos), and a sampler with a part for each."""
        problem, window, dim = self.problem, self.problem.window, self.dim
        assert window.apart is not None
        peaks = (window.apart.x - window.origin) @ np.linalg.inv(window.axes)
        precision = ((window.upper - window.lower) / (2 * window.apart.radii)) ** 2
        periodic, t = problem.periodic[::2], (np.arange(BINS * FINE) + 0.5) * 2 / (BINS * FINE) - 1
        away = t - peaks[..., None]
        squares = np.where(periodic[:, None], (2 - 2 * np.cos(math.pi * away)) / math.pi**2, away**2)
        walls = (1 + t) ** problem.dirichlet[::2, None] * (1 - t) ** problem.dirichlet[1::2, None]
        density = walls**2 * np.exp(-precision[..., None] * squares) + 1e-300
        density /= density.sum(2, keepdims=True)
        means, second = density @ t * ~periodic, density @ t**2
        spreads = np.sqrt(second - means**2).clip(1 / (BINS * FINE))
        peak = means.mean(0)
        spread = np.sqrt(second.mean(0) - peak**2).clip(1 / (BINS * FINE))
        shares = (1 - self.floor) * density.reshape(-1, dim, BINS, FINE).sum(3) + self.floor / BINS
        self.sampler.use(torch.tensor(np.hstack(shares) / len(peaks)) if self.method.adaptive else torch.full((dim, BINS * len(peaks)), 1 / (BINS * len(peaks))))

        # The exponent −precision (y − peak)²/2, in the network's first two features and a constant.
        shift, kappa = peaks - peak, precision / math.pi**2
        on_first = np.where(periodic, kappa * np.sin(math.pi * peaks), precision * spread * shift)
        on_second = np.where(periodic, kappa * np.cos(math.pi * peaks), -precision * spread**2)
        offsets = -np.where(periodic, kappa, precision * (shift**2 + spread**2) / 2).sum(1)
        net = self._network(
            **dict(origin=window.origin.tolist(), axes=window.axes.tolist(), hole=None, quanta=[[0] * dim]),
            **dict(dirichlet=problem.dirichlet.tolist(), periodic=periodic.tolist(), width=self.method.width),
            **dict(peak=peak.tolist(), spread=spread.tolist(), count=len(peaks), own_exponents=True),
            wells=[dict(peak=p, spread=s, first=i) for i, (p, s) in enumerate(zip(means.tolist(), spreads.tolist()))],
            offsets=offsets.tolist(),
        )
        with torch.no_grad():
            net.exponents[: 2 * dim, 1:] = 2 * torch.tensor(np.c_[on_first, on_second].T)
            net.factors[-1] = 1
        return net

    @torch.no_grad()
    def _widen(self, ground: DeepModes) -> DeepModes:
        """The network for the lowest Ritz functions of all wells, each a well's ground state times products."""
        products, wells, k = self._candidates(ground), len(ground.wells), self.k
        K, M = (part[wells:, wells:].nan_to_num().cpu() for part in self._wide_matrices(ground, products))
        blocks = torch.arange(len(M)).view(wells, -1)
        solved = [rayleigh_ritz(K[rows][:, rows], M[rows][:, rows], cut=1e-7) for rows in blocks]
        values, vectors = torch.cat([v for v, _ in solved]), torch.block_diag(*(C for _, C in solved))
        home = np.repeat(np.arange(wells), [len(v) for v, _ in solved])
        overlaps, chosen = vectors.T @ M @ vectors, []
        lowest = solved[home[values.argmin()]][0]
        margin = 0.3 * float(lowest[: self.dim + 2].diff().max())
        most = k + (MOST_WELLS if self.method.spare is None else self.method.spare)
        for j in values.argsort().tolist():
            if len(chosen) == most or self.method.spare is None and len(chosen) >= k + 2 and values[j] > values[chosen[k - 1]] + margin:
                break
            shared = overlaps[chosen, j]
            if not chosen or shared @ torch.linalg.solve(overlaps[chosen][:, chosen], shared) < 0.7:  # not a copy from next door
                chosen.append(j)
        owners, used = home[chosen].tolist(), np.unique(home[chosen]).tolist()

        # The network has one set of products, in which each well's own are written out.
        factors = [vectors[blocks[w], j] * M[blocks[w, 0], blocks[w, 0]].sqrt() for j, w in zip(chosen, owners)]
        needed = [products[w].quanta[(c.square() * M.diagonal()[blocks[w]] / M[blocks[w, 0], blocks[w, 0]] > 1e-2).numpy()] for c, w in zip(factors, owners)]
        quanta = _closed(np.vstack(needed), ground.periodic)
        changes = dict(count=len(chosen), quanta=quanta.tolist(), offsets=[ground.config["offsets"][w] for w in owners])
        net = self._network(**ground.config | changes | dict(wells=[ground.wells[w] | {"first": owners.index(w)} for w in used]))
        y, weights = self.sampler.interior(2**13)
        ground.mixing.copy_(torch.eye(wells))
        states, common = ground.in_window(y) * weights.sqrt()[:, None], net.products.values(y)
        for j, (c, w) in enumerate(zip(factors, owners)):
            state = states[:, w, None]
            basis, target = (state * common).cpu(), (state * products[w].values(y)).cpu() @ c
            net.factors[-len(quanta) :, j] = torch.linalg.lstsq(basis, target[:, None], rcond=1e-6, driver="gelsd")[0][:, 0]
        net.first.copy_(ground.first)
        net.second.copy_(ground.second)
        net.exponents.copy_(ground.exponents[:, [0, *(w + 1 for w in owners)]])
        self.sampler.use(self.sampler.probabilities.view(self.dim, wells, BINS)[:, used].flatten(1) * wells / len(used))
        return net


def _closed(quanta: np.ndarray, periodic: np.ndarray) -> np.ndarray:
    """These states and all below them, which span the same polynomials about any point."""
    states = {tuple(state) for state in quanta.tolist()} | {(0,) * len(periodic)}
    for axis in range(len(periodic)):
        states |= {(*s[:axis], n, *s[axis + 1 :]) for s in states for n in range(s[axis])}
    return np.array(sorted(states))
