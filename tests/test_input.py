import numpy as np
import pytest
import torch

import ritzlib as rl

BOX = rl.Box([0, 0], [1, 1])


def solve(k=1, **problem):
    return rl.solve(rl.Problem(BOX, **problem), k)


BAD = [  # how the message begins, with the argument and the cause, and the bad call
    ("k must be at least 1, got 0", lambda: solve(0)),
    ("k must be an integer, got 2.5", lambda: solve(2.5)),
    ("k must be an integer, got True", lambda: solve(True)),
    ("k, in 2 dimensions, must be between 1 and 200", lambda: solve(10**6)),
    ("k, for Penalized, must be between 1 and 20,", lambda: rl.solve(rl.Problem(BOX), 21, rl.Penalized())),
    ("seed must be between 0 and", lambda: rl.solve(rl.Problem(BOX), seed=-1)),
    ("method must be Subspace.*, got 'penalized'", lambda: rl.solve(rl.Problem(BOX), method="penalized")),
    ("problem must be a Problem, got Box", lambda: rl.solve(BOX)),
    ("device must be 'cpu', .*got 'gpu'", lambda: rl.solve(rl.Problem(BOX), device="gpu")),
    ("device 'cuda:99' .*GPU", lambda: rl.solve(rl.Problem(BOX), device="cuda:99")),
    (r"domain must be a Box, .*got \[0, 1\]", lambda: rl.Problem([0, 1])),
    ("lower must be below upper", lambda: rl.Box([1], [0])),
    ("lower and upper must be lists of one length", lambda: rl.Box([0, 0], [1])),
    ("upper must not hold NaN", lambda: rl.Box([0], [np.nan])),
    ("dim must be between 1 and 100, got 0", lambda: rl.Ball(0)),
    ("dim must be between 1 and 100, got 1000000000", lambda: rl.Ball(10**9)),
    ("radius must be finite and positive", lambda: rl.Ball(2, -1)),
    (r"center must have shape \(2,\)", lambda: rl.Ball(2, center=[0])),
    ("inner_radius must be .*below radius", lambda: rl.Ball(2, inner_radius=1)),
    ("potential must be finite, but is NaN", lambda: solve(potential=lambda x: torch.log(x[:, 0] - 0.5))),
    (r"potential must .* values of shape \(n,\)", lambda: solve(potential=lambda x: x)),
    ("potential must .* not complex", lambda: solve(potential=lambda x: 1j * x[:, 0])),
    ("potential failed .*IndexError", lambda: solve(potential=lambda x: x[:, 2])),
    ("potential must be a real number", lambda: solve(potential="x**2")),
    ("density must be finite and positive, got 0", lambda: solve(density=0)),
    ("density must be finite and positive, but is -", lambda: solve(density=lambda x: x[:, 0] - 0.5)),
    ("diffusion must be .*positive definite", lambda: solve(diffusion=[[1, 2], [2, 1]])),
    ("diffusion must be a symmetric matrix", lambda: solve(diffusion=[[1, 0.5], [0, 1]])),
    ("diffusion must be a number, 2 numbers or a 2×2 matrix", lambda: solve(diffusion=[1, 2, 3])),
    ("diffusion must be finite and positive, but is -", lambda: solve(diffusion=lambda x: -x[:, 0])),
    ("boundary must be 'dirichlet', .*got 'Dirichet'", lambda: solve(boundary="Dirichet")),
    ("boundary names the side 'outer'", lambda: solve(boundary={"outer": "neumann"})),
    ("boundary can be 'periodic' only on both sides", lambda: solve(boundary={(0, "lower"): "periodic"})),
    ("Penalized needs walls.*'periodic'", lambda: rl.solve(rl.Problem(BOX, boundary="periodic"), 1, rl.Penalized())),
    ("vertices must .* edges that do not cross", lambda: rl.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)])),
    ("vertices must enclose an area", lambda: rl.Polygon([(0, 0), (1, 1), (2, 2)])),
    ("vertices must be finite", lambda: rl.Polygon([(0, 0), (1, np.nan), (1, 0)])),
    (
        "the number of vertices must be between 3 and 200",
        lambda: rl.Polygon([(np.cos(t), np.sin(t)) for t in np.linspace(0, 6, 300)]),
    ),
    ("holes must lie strictly inside", lambda: rl.Polygon([(0, 0), (1, 0), (0, 1)], [[(5, 5), (6, 5), (5, 6)]])),
    ("boundary names the side 3", lambda: rl.Problem(rl.Polygon([(0, 0), (1, 0), (0, 1)]), boundary={3: "neumann"})),
    ("boundary cannot be set on Space", lambda: rl.Problem(rl.Space(2), boundary="neumann")),
    (
        "potential must be finite, but is NaN",
        lambda: rl.solve(rl.Problem(rl.Space(2), lambda x: x[:, 0].sqrt() + x.square().sum(1))),
    ),
    ("potential must be finite, but is NaN", lambda: rl.solve(rl.Problem(rl.Space(5), lambda x: x[:, 0] * np.nan))),
    (
        "density must be finite and positive, but is -",
        lambda: rl.solve(rl.Problem(rl.Space(1), lambda x: x[:, 0] ** 2, density=lambda x: x[:, 0])),
    ),
    ("Penalized needs walls.*Space", lambda: rl.solve(rl.Problem(rl.Space(2)), 1, rl.Penalized())),
    ("dim, for Subspace, must be between 1 and 64", lambda: rl.solve(rl.Problem(rl.Space(65)))),
    ("k, in 10 dimensions, must be between 1 and 128", lambda: rl.solve(rl.Problem(rl.Ball(10)), 129)),
    ("tol must be finite and positive", lambda: rl.Subspace(tol=0)),
    ("start must be a result", lambda: rl.solve(rl.Problem(BOX), start="result.npz")),
    ("alpha must be finite", lambda: rl.Robin(np.nan)),
    ("boundary_penalty must be .*positive, got -1", lambda: rl.Penalized(boundary_penalty=-1)),
    ("Penalized.* unexpected keyword argument 'widht'", lambda: rl.Penalized(widht=8)),
    ("steps must be at least 1", lambda: rl.Penalized(steps=0)),
    ("depth must be an integer", lambda: rl.Penalized(depth=None)),
    ("pool must be a tuple of 2 integers", lambda: rl.Penalized(pool=100)),
    ("optimizer.* must be one of .*got 'sgd'", lambda: rl.Penalized(optimizer="sgd")),
]


@pytest.mark.parametrize("message, call", BAD, ids=[message for message, _ in BAD])
def test_bad_input_is_refused_with_the_argument_and_the_cause(message, call):
    with pytest.raises((ValueError, TypeError), match=f"^{message}"):
        call()


def in_place(x):
    x **= 2
    return x.sum(1)


@pytest.mark.parametrize(
    "potential",
    [
        lambda x: torch.sum(x**2, dim=1),
        lambda x: np.sum(np.square(x), axis=1),
        lambda x: np.einsum("ni,ni->n", x, x),
        lambda x: torch.square(x) @ torch.ones(2),
        lambda x: [a * a + b * b for a, b in x.tolist()],
        in_place,
    ],
)
def test_a_coefficient_may_be_written_in_any_style(potential):
    x = torch.tensor([[1.0, 2.0], [0.5, 0.0], [3.0, 1.0]]).double()
    assert rl.Problem(BOX, potential).potential(x).tolist() == [5, 0.25, 10]
    assert x[0, 1] == 2
