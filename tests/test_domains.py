"""`Region`, `Particles`, and what every domain answers about its walls and invariants."""

import json
import math
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import ritzlib as rl
from ritzlib.problem.fingerprint import point_sets
from ritzlib.result import file
from ritzlib.result.modes import Modes

INF = math.inf
SQUARE = [-1, -1], [1, 1]


def disc(x):
    return 1 - x.square().sum(1)


def simplex(dim):
    between = [lambda x, i=i: x[:, i + 1] - x[:, i] for i in range(dim - 1)]
    return [lambda x: x[:, 0], *between, lambda x: 1 - x[:, -1]]


HALF_DISC = rl.Region([disc, lambda x: x[:, 1:]], [-1, 0], [1, 1])
BOX = rl.Box([0, -1, 2], [1, 3, 2.5])
SHELL = rl.Ball(3, 2, [1, 0, -1], inner_radius=0.5)
PAIR = rl.Particles(2, 2, [[0, 1]])
DOMAINS = {
    "box": BOX,
    "half-lines": rl.Box([0, -INF, -INF, 1], [INF, 2, INF, 4]),
    "ball": rl.Ball(4, 0.5, [1, 2, 3, 4]),
    "shell": SHELL,
    "half disc": HALF_DISC,
    "triangle": rl.Region(simplex(2), [0, 0], [1, 1]),
    "space": rl.Space(2),
    "molecule": rl.Particles(3, 2, [[0, 1], [1, -1]]),
    "chain": rl.Particles(3, 1, [0.5]),
    "one particle": rl.Particles(1),
}
each_domain = pytest.mark.parametrize("domain", DOMAINS.values(), ids=DOMAINS)


def inner_points(domain, n=20):
    rng = np.random.default_rng(0)
    x = domain.starts(n, rng)
    inward = np.where(domain.center == domain.bounds()[1], -1, 1)
    return torch.from_numpy(x + np.isinf(domain.half_widths) * inward * rng.uniform(0.1, 2, x.shape))


def diffusion(dim):
    root = np.random.default_rng(1).normal(size=(dim, dim))
    return root @ root.T + np.eye(dim)


def by_autograd(function, x, A):
    """The gradients and div(A∇) of a function from points (n, d) to values (n, ...)."""

    def at(point):
        return function(point[None])[0]

    gradient = torch.func.jacrev(at)
    hessians = torch.func.vmap(torch.func.jacrev(gradient))(x)
    return torch.func.vmap(gradient)(x), (hessians * torch.from_numpy(A)).sum((-1, -2))


def test_gauss_rules_exist_on_simple_shapes_up_to_three_dimensions():
    with_rule = [BOX, SHELL, rl.Space(3), rl.Polygon([(0, 0), (1, 0), (0, 1)])]
    without = [rl.Box([0] * 4, [1] * 4), rl.Ball(4), rl.Space(4), HALF_DISC, rl.Particles(1, 1)]
    assert [domain.has_gauss_rule for domain in with_rule + without] == [True] * 4 + [False] * 5


@pytest.mark.parametrize(
    "name, point, values",
    [
        ("box", [0.25, 4, 2], [0.5, 1.5, 2.5, -0.5, 0, 2]),
        ("half-lines", [3, -2, 7, 2.5], [3, 1, 1, 4, 1, 1, 1, 1]),
        ("shell", [2, 0, -1], [0.75, 0.1875]),
        ("half disc", [0.5, -1], [-0.25, -1]),
        ("space", [1, 2], []),
    ],
)
def test_wall_functions(name, point, values):
    assert_allclose(DOMAINS[name].wall_functions(torch.tensor([point], dtype=torch.float64)), [values], atol=1e-15)


@each_domain
@pytest.mark.parametrize("every", [1, 2, 3])
def test_cutoff_derivatives_agree_with_autograd(domain, every):
    x, A = inner_points(domain), diffusion(domain.dim)
    dirichlet = np.arange(1, len(domain.sides) + 1) % every == 0

    def cutoff(x):
        return domain.wall_functions(x)[:, dirichlet].prod(1)

    c = cutoff(x)
    gradient, laplacian = by_autograd(cutoff, x, A)
    with torch.no_grad():
        found = domain.cutoff_derivatives(x, dirichlet, A)
    assert_allclose(domain.log_cutoff(x, dirichlet), c.log(), atol=1e-12)
    assert_allclose(found[0], gradient / c[:, None], rtol=1e-9, atol=1e-12)
    assert_allclose(found[1], laplacian / c, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    "domain, on, beyond",
    [(BOX, [0, -1, 2], [-1, -2, 2.2]), (SHELL, [3, 0, -1], [1, 0, -1]), (HALF_DISC, [1, 0], [2, -1])],
)
def test_the_cutoff_vanishes_on_and_beyond_the_walls(domain, on, beyond):
    x = torch.tensor([on, beyond, [math.nan] * domain.dim], dtype=torch.float64)
    dirichlet = np.ones(len(domain.sides), dtype=bool)
    assert domain.log_cutoff(x, dirichlet).tolist() == [-INF] * 3
    assert all(part.isfinite().all() for part in domain.cutoff_derivatives(x[:1], dirichlet, diffusion(domain.dim)))


@pytest.mark.parametrize("domain", [rl.Box([0], [1]), rl.Region([lambda x: x, lambda x: 1 - x], 0, 1)])
def test_the_cutoffs_laplacian_keeps_its_digits_near_a_wall(domain):
    x = torch.tensor([[1e-20]], dtype=torch.float64)
    assert_allclose(domain.cutoff_derivatives(x, np.array([True, True]), np.eye(1))[1], [-2e20])


@each_domain
def test_invariant_derivatives_agree_with_autograd(domain):
    x, A = inner_points(domain), diffusion(domain.dim)
    count = domain.invariants(x).shape[1]
    gradients, laplacians = domain.invariant_derivatives(x, A)
    assert gradients.shape == (len(x), count, domain.dim) and laplacians.shape == (len(x), count)
    if count:
        expected = by_autograd(domain.invariants, x, A)
        assert_allclose(gradients, expected[0], atol=1e-12)
        assert_allclose(laplacians, expected[1], atol=1e-10)


def test_the_invariants_of_particles_are_their_distances():
    chain = DOMAINS["chain"]
    assert isinstance(chain, rl.Space) and (chain.dim, DOMAINS["molecule"].dim) == (3, 6)
    assert chain.invariants(torch.tensor([[0.0, 1, 4]]).double()).shape == (1, 0)
    assert PAIR.invariants(torch.tensor([[3.0, 1, 0, 5]]).double()).tolist() == [[5, 3, 4]]
    together = torch.tensor([[0.0, 1] * 3]).double()
    assert all(part.isfinite().all() for part in DOMAINS["molecule"].invariant_derivatives(together, diffusion(6)))


@pytest.mark.parametrize("domain", [BOX, SHELL, DOMAINS["ball"], rl.Ball(2)])
def test_the_divergence_theorem_holds_through_the_feet(domain):
    """∮ F·n = d · volume for F = x + a constant. Each line's foot is weighted by a density on the line."""
    t = torch.quasirandom.SobolEngine(domain.chart_dim, scramble=True, seed=0).draw(2**13, dtype=torch.float64)
    x, weights = domain.chart(t)
    flux = 0
    for side in range(len(domain.sides)):
        feet = domain.project_onto_walls(x, torch.full((len(x),), side))
        assert_allclose(feet.points, x + feet.depths[:, None] * feet.normals, atol=1e-12)
        assert_allclose(domain.wall_functions(feet.points)[:, side], 0, atol=1e-12)
        density = 2 * (1 - feet.depths / feet.lengths) / feet.lengths
        outflow = ((feet.points - torch.from_numpy(domain.center) + 0.1) * feet.normals).sum(1)
        flux += (weights * feet.log_jacobians.exp() * density * outflow).mean()
    assert flux == pytest.approx(domain.dim, rel=2e-3)


def test_feet_on_a_half_line_and_from_a_balls_centre():
    feet = DOMAINS["half-lines"].project_onto_walls(torch.tensor([[3.0, -2, 7, 2]] * 2).double(), torch.tensor([0, 3]))
    assert feet.points.tolist() == [[0, -2, 7, 2], [3, 2, 7, 2]]
    assert feet.normals.tolist() == [[-1, 0, 0, 0], [0, 1, 0, 0]]
    assert (feet.depths.tolist(), feet.lengths.tolist()) == ([3, 4], [INF, INF])
    feet = rl.Ball(4).project_onto_walls(torch.zeros(1, 4).double(), torch.tensor([0]))
    assert feet.points.tolist() == [[0.5] * 4] and feet.log_jacobians.isfinite().all()


@each_domain
def test_starts_lie_inside(domain):
    x = domain.starts(300, np.random.default_rng(0))
    endless = np.isinf(domain.half_widths)
    assert x.shape == (300, domain.dim) and domain.contains(x).all()
    assert (x[:, endless] == domain.center[endless]).all() and (x[:, ~endless].std(0) > 0.05).all()


def test_starts_cover_all_radii_of_a_ball():
    radii = np.linalg.norm(rl.Ball(50).starts(2000, np.random.default_rng(0)), axis=1)
    assert_allclose(np.quantile(radii, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.03)


@pytest.mark.parametrize(
    "walls, lower, upper",
    [
        (simplex(10), [0] * 10, [1] * 10),
        (disc, [-1] * 30, [1] * 30),
        ([disc, lambda x: x.square().sum(1) - 0.9999], [-1] * 5, [1] * 5),
        (lambda x: 1e-6 - (x - 0.3).square().sum(1), [-1] * 5, [1] * 5),
        (lambda x: 1e-20 - x[:, 0] ** 2 - 1e4 * x[:, 1] ** 2, [-1e-10, -1e-12], [1e-10, 1e-12]),
        (lambda x: (x * (1 - x)).prod(1), [0, 0], [1, 1]),
        (lambda x: 1 - x.norm(dim=1), *SQUARE),
        (lambda x: -(x + 1).log().square().sum(1) + 0.25, [-2, -2], [1, 1]),
    ],
    ids=["simplex", "ball", "thin shell", "speck", "ellipse in metres", "product", "cone", "NaN outside"],
)
def test_a_region_is_found_however_thin(walls, lower, upper):
    region = rl.Region(walls, lower, upper)
    assert len(region.inner_points) > 50
    assert (region.wall_functions(torch.from_numpy(np.vstack([region.inner_points, region.center]))) > 0).all()
    assert [corner.tolist() for corner in region.bounds()] == [lower, upper]
    x, _ = region.chart(torch.from_numpy(np.random.default_rng(0).random((500, region.chart_dim))))
    assert (region.wall_functions(x) >= 0).all() and len(x.unique(dim=0)) > 50


def test_inner_points_lie_in_every_part():
    beads = rl.Region(lambda x: (math.pi * x[:, 0]).sin() - 0.999 - x[:, 1] ** 2, [0, -1], [7, 1])
    assert set(beads.inner_points[:, 0].round(1)) == {0.5, 2.5, 4.5, 6.5}
    next_bead = torch.tensor([[8.5, 0]]).double()
    assert not beads.contains(next_bead.numpy())[0] and beads.log_cutoff(next_bead, np.array([True])) == -INF


def test_contains_and_nearest():
    x = np.array([[0.1, 0.2], [0.6, 0.8 + 1e-9], [0.3, 0], [0.6, 0.801], [0, -0.1], [math.nan, 0.5], [INF, 0.5]])
    with torch.inference_mode():
        assert HALF_DISC.contains(x).tolist() == [True] * 3 + [False] * 4
    moved = HALF_DISC.nearest(torch.from_numpy(x))
    assert moved[0].tolist() == [0.1, 0.2] and (HALF_DISC.wall_functions(moved) >= 0).all()
    assert HALF_DISC.to_unit(torch.tensor([[1.0, 0]]).double()).tolist() == [[1, -1]]


def test_coefficients_are_called_only_inside_a_region():
    problem = rl.Problem(HALF_DISC, lambda x: disc(x).sqrt())
    assert problem.examine() == [] and min(problem.fingerprint()["coefficients"]["potential"]["means"][0]) > 0
    (x,) = point_sets(problem.domain, None)
    assert 0.5 < problem.potential(x).abs().quantile(0.9) <= 1
    assert problem.confined().potential(torch.tensor([[5.0, 5]]).double()) > 0


class OnceDifferentiable(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return disc(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, gradient):
        return -2 * context.saved_tensors[0] * gradient[:, None]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((lambda x: -1 - x[:, 0] ** 2, *SQUARE), "walls leave the region empty"),
        (([disc, lambda x: x[:, 0], lambda x: -x[:, 0]], *SQUARE), "walls leave the region empty"),
        ((lambda x: x[:, 0], *SQUARE), "walls leave the region unbounded"),
        ((disc, [-1, -1], [1, 0.999]), r"beyond upper\[1\]"),
        ((disc, [-1] * 29 + [-0.999], [1] * 30), r"beyond lower\[29\]"),
        ((simplex(10), [0] * 10, [0.99] + [1] * 9), r"beyond upper\[0\]"),
        ((disc, [-INF, -1], [1, 1]), "lower must be finite"),
        ((disc, [-1, -1], [1, INF]), "upper must be finite"),
        ((disc, [1, 1], [-1, -1]), "lower must be below upper"),
        (([], *SQUARE), "walls must be a function"),
        (([disc, 1.0], *SQUARE), "walls must be a function"),
        (([disc, lambda x: np.cos(x[:, 0])], *SQUARE), r"walls\[1\] failed"),
        ((lambda x: disc(x).detach().numpy(), *SQUARE), r"walls\[0\] must give real values"),
        ((lambda x: disc(x).detach(), *SQUARE), r"walls\[0\] must give real values"),
        ((lambda x: disc(x) > 0, *SQUARE), r"walls\[0\] must give real values"),
        ((lambda x: 1 - x[:, 0] ** 2 - x[:, 1].detach() ** 2, *SQUARE), r"walls\[0\] has another gradient"),
        ((OnceDifferentiable.apply, *SQUARE), r"walls\[0\] has other second derivatives"),
        ((lambda x: disc(x) * (x[:, 0] > 0), *SQUARE), r"walls\[0\] has a jump or a kink"),
        ((lambda x: torch.minimum(disc(x), x[:, 1]), *SQUARE), r"walls\[0\] has a jump or a kink"),
        ((lambda x: 1 - x.abs().sum(1), *SQUARE), r"walls\[0\] has a jump or a kink"),
        ((lambda x: 1 - x.square(), *SQUARE), r"walls\[0\] must map points"),
        ((lambda x: 1 - x.norm(), *SQUARE), r"walls\[0\] must map points"),
    ],
)
def test_a_bad_region_is_named_at_once(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rl.Region(*arguments)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: rl.Particles(0), "n must be at least 1"),
        (lambda: rl.Particles(2, 1.5), "dim must be an integer"),
        (lambda: rl.Particles(34), "n·dim must be between 1 and 100"),
        (lambda: rl.Particles(2, centers=[0, 0, 0]), r"centers must have shape \(m, 3\)"),
        (lambda: rl.Particles(2, centers=[[0, 0]]), r"centers must have shape \(m, 3\)"),
        (lambda: rl.Particles(2, 1, [math.nan]), "centers must be finite"),
        (lambda: rl.Problem(rl.Particles(2), boundary="neumann"), "boundary cannot be set on Particles"),
        (lambda: rl.Problem(HALF_DISC, boundary="neumann"), "boundary must be 'dirichlet' on a Region"),
        (lambda: rl.Problem(HALF_DISC, boundary="periodic"), "boundary must be 'dirichlet' on a Region"),
        (lambda: rl.Problem(HALF_DISC, boundary={1: rl.Robin(1)}), "boundary must be 'dirichlet' on a Region"),
        (lambda: rl.Langevin(HALF_DISC, 0.0, 1), "domain cannot be a Region"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_langevin_takes_particles():
    problem = rl.Langevin(rl.Particles(2, 1), lambda x: x.square().sum(1), kT=0.5)
    assert problem.per_density(torch.tensor([[1.0, 2]]).double())[2].tolist() == [-10]


@pytest.mark.parametrize(
    "problem, message",
    [
        (rl.Problem(HALF_DISC), "Region; use Subspace"),
        (rl.Problem(rl.Particles(2)), "Particles"),
        (rl.Langevin(rl.Box([-2], [2]), lambda x: x[:, 0] ** 2, kT=1e-3), "underflows or overflows"),
    ],
)
def test_penalized_refuses_before_training(problem, message):
    with pytest.raises(ValueError, match=f"Penalized .*{message}"):
        rl.solve(problem, method=rl.Penalized(), callback=lambda *_: pytest.fail("it trained"))


def test_a_regions_fingerprint_is_the_same_in_another_process():
    code = (
        "import json, ritzlib as rl; "
        "region = rl.Region([lambda x: 1 - x.square().sum(1), lambda x: x[:, 1]], [-1, 0], [1, 1]); "
        "print(json.dumps(rl.Problem(region, lambda x: x[:, 0]).fingerprint()))"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert json.loads(printed) == rl.Problem(HALF_DISC, lambda x: x[:, 0]).fingerprint()


def test_a_small_hole_tells_two_regions_apart():
    whole = rl.Region(disc, *SQUARE)
    holed = rl.Region(lambda x: disc(x) - 2 * (-2000 * (x - 0.3).square().sum(1)).exp(), *SQUARE)
    assert repr(whole) != repr(holed) and not whole.matches(holed) and "lambda" not in repr(holed)


def test_a_region_pickles_and_leaves_the_global_generators_alone():
    before = torch.get_rng_state(), pickle.dumps(np.random.get_state())
    region = pickle.loads(cloudpickle.dumps(rl.Region(lambda x: 1 - x**2, -2, 2)))
    assert torch.equal(torch.get_rng_state(), before[0]) and pickle.dumps(np.random.get_state()) == before[1]
    assert region.contains(np.array([[0.9], [1.1]])).tolist() == [True, False]


class CutoffMode(Modes):
    def __init__(self, domain):
        super().__init__(domain)
        self.register_buffer("height", torch.tensor(2.0, dtype=torch.float64))

    def forward(self, x):
        cutoff = self.domain.wall_functions(x).prod(1, keepdim=True)
        return self.height * cutoff * (-self.domain.invariants(x).sum(1, keepdim=True)).exp()


def written(path, domain):
    numbers = {"eigenvalues": np.array([14.7]), "errors": np.array([0.1]), "details": {}, "history": {}}
    file.write(path, {"modes": CutoffMode(domain), "doubts": [], "notes": [], "record": {}, **numbers})
    return path


def test_a_result_on_particles_is_read_whole(tmp_path):
    modes = file.read(written(tmp_path / "a.npz", PAIR), None)["modes"]
    assert repr(modes.domain) == "Particles(n=2, dim=2, centers=[[0.0, 1.0]])"
    assert_allclose(modes.evaluate(np.array([[3.0, 1, 0, 5]]), 1), [[2 * math.exp(-12)]])


def test_a_result_on_a_region_needs_the_problem_only_for_its_modes(tmp_path):
    half = file.read(written(tmp_path / "a.npz", HALF_DISC), None)
    x = np.array([[0.5, 0.5]])
    assert half["eigenvalues"].tolist() == [14.7] and repr(half["modes"].domain) == repr(HALF_DISC)
    with pytest.raises(ValueError, match=r"rl.load\(path, problem=problem\)"):
        half["modes"].evaluate(x, 1)
    with pytest.raises(ValueError, match="problem="):
        half["modes"].domain.starts(1, np.random.default_rng(0))

    file.write(tmp_path / "b.npz", pickle.loads(cloudpickle.dumps(half)))
    with np.load(tmp_path / "a.npz") as first, np.load(tmp_path / "b.npz") as second:
        assert first.files == second.files and all(np.array_equal(first[name], second[name]) for name in first.files)
    assert file.read(tmp_path / "b.npz", None, HALF_DISC)["modes"].evaluate(x, 1).tolist() == [[0.5]]


@pytest.mark.parametrize(
    "stored, given",
    [
        (HALF_DISC, rl.Region([lambda x: disc(x) - 1e-4, lambda x: x[:, 1]], [-1, 0], [1, 1])),
        (HALF_DISC, rl.Box([-1, 0], [1, 1])),
        (DOMAINS["chain"], rl.Particles(3, 1, [0.6])),
        (rl.Space(3), rl.Particles(1)),
    ],
)
def test_another_domain_than_the_files_is_refused(tmp_path, stored, given):
    with pytest.raises(ValueError, match="^problem is on"):
        file.read(written(tmp_path / "a.npz", stored), None, given)


def test_too_many_centers_are_refused():
    assert len(rl.Particles(2, centers=np.zeros((500, 3))).centers) == 500
    with pytest.raises(ValueError, match="number of centers.*1000"):
        rl.Particles(2, centers=np.zeros((100_000, 3)))
