"""The paper's ReLU² residual network."""

import torch
from torch import Tensor, nn

from ritzlib.numerics.tensors import layer, like
from ritzlib.problem import Domain


class ResidualNet(nn.Module):
    """A linear layer, `depth` blocks v ← v + ReLU²(vA + b), and a linear output. A matrix's last row is its bias.

    Parameters
    ----------
    dim, width, depth : int
        The numbers of inputs, of units in each layer, and of blocks.
    generator : torch.Generator, default None
        For the random starting weights. With None they are zero, to be loaded.

    Examples
    --------
    >>> u, grad = ResidualNet(2, 8, 4, torch.Generator())(torch.zeros(5, 2), gradients=3)
    >>> u.shape, grad.shape
    (torch.Size([5]), torch.Size([3, 2]))
    """

    def __init__(self, dim: int, width: int, depth: int, generator: torch.Generator | None = None) -> None:
        super().__init__()
        self.first = layer(dim + 1, width, scale=1.0, generator=generator)
        self.blocks = layer(depth, width + 1, width, scale=0.2, generator=generator)
        self.last = layer(width + 1, 1, scale=0.1, generator=generator)

    def forward(self, y: Tensor, gradients: int = 0) -> tuple[Tensor, Tensor]:
        """The values (n,) at the points y (n, d), and the gradients at the first `gradients` of them.

        The chain rule is written out, which is cheaper to train through than a nested call of autograd. The first
        block acts on a linear function of y, so it is applied to y itself, by a matrix of only d rows.
        """
        A0, b0 = _matrix_and_bias(self.first)
        (A1, b1), *later_blocks = map(_matrix_and_bias, self.blocks)
        c, c0 = _matrix_and_bias(self.last)
        A01 = A0 @ A1

        z1 = torch.addmm(b0 @ A1 + b1, y, A01).relu_()
        v = torch.addmm(b0, y, A0).add_(z1 * z1)
        tape = []
        for A, b in later_blocks:
            z = torch.addmm(b, v, A).relu_()
            v = (z * z).add_(v)
            tape.append((A, z))
        u = torch.addmm(c0, v, c)[:, 0]
        if not gradients:
            return u, y[:0]

        du_dv = c.T  # carried back through the blocks
        for A, z in reversed(tape):
            du_dv = torch.addmm(du_dv, du_dv * z[:gradients], 2 * A.T)
        return u, du_dv @ A0.T + (du_dv * z1[:gradients]) @ (2 * A01.T)

    @torch.no_grad()
    def start_on_squares(self, gain: Tensor, constant: float) -> None:
        """Give the first block the units ReLU²(±gain · y_i), whose sums are the y_i², as far as the width allows.

        The output's bias becomes `constant`.
        """
        dim, width = len(gain), self.first.shape[1]
        pairs = torch.diag(gain).repeat_interleave(2, 1)[:, :width]
        pairs[:, 1::2] *= -1
        units = pairs.shape[1]
        self.first[:dim, :units] = pairs
        self.first[dim, :units] = 0
        self.blocks[:, -1] = 0  # every block's bias
        self.blocks[0, :, :units] = 0
        self.blocks[0].diagonal()[:units] = 1
        self.last[-1] = constant


def _matrix_and_bias(weights: Tensor) -> tuple[Tensor, ...]:
    return weights.split(weights.shape[-2] - 1, -2)


def value(net: nn.Module, domain: Domain, x: Tensor) -> Tensor:
    """A network's values (n,) at the domain's points x (n, d)."""
    return net(_inputs(net, domain, x))[0]


def trace(net: nn.Module, domain: Domain, x: Tensor, wall_x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """What the loss needs of a network, in float64 and the problem's own units.

    Parameters
    ----------
    net : ResidualNet or OwnNetwork
    domain : Box, Ball or Polygon
    x, wall_x : Tensor (n, d) and (m, d)
        Interior and boundary points.

    Returns
    -------
    The values (n,) and gradients (n, d) at `x`, and the values (m,) at `wall_x`.

    Examples
    --------
    >>> import ritzlib as rl
    >>> x = torch.zeros(5, 2, dtype=torch.float64)
    >>> [tuple(part.shape) for part in trace(ResidualNet(2, 8, 4), rl.Ball(2), x, x[:3])]
    [(5,), (5, 2), (3,)]
    """
    u, grad = net(_inputs(net, domain, torch.cat([x, wall_x])), len(x))
    inside, on_wall = u.double().split([len(x), len(wall_x)])
    return inside, grad / like(domain.half_widths, x), on_wall


def _inputs(net: nn.Module, domain: Domain, x: Tensor) -> Tensor:
    return domain.to_unit(x).to(next(net.parameters()).dtype)
