"""The named problems, `compare` and its tables, and the rivals."""

import io
import json
import math
import os
import pkgutil
import time

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import linalg, special

import ritzlib as rl
from ritzlib import testbed
from ritzlib.compendium import inseparable
from ritzlib.compendium.executor import compute
from ritzlib.compendium.isolation import ProcessError
from ritzlib.compendium.runs import Measure, Solve, stored_record
from ritzlib.numerics.digest import digest
from ritzlib.own.derivatives import along
from ritzlib.testbed import comparison, rivals
from ritzlib.testbed.rivals import shared

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")


def by_collocation(w, lower=0, upper=1, n=100):
    """The levels of one axis on Chebyshev's points, which no reference uses."""
    t = np.cos(np.pi * np.arange(n + 1) / n)
    c = np.r_[2, np.ones(n - 1), 2] * (-1) ** np.arange(n + 1)
    D = np.outer(c, 1 / c) / (t[:, None] - t + np.eye(n + 1))
    D = (D - np.diag(D.sum(1))) * 2 / (upper - lower)
    H = -D @ D + np.diag(w(lower + (t + 1) * (upper - lower) / 2))
    return np.sort(linalg.eigvals(H[1:-1, 1:-1]).real)


def cube(dim, w):
    first, second = by_collocation(w)[:2]
    return dim * first + np.array([0, 1, 1]) * (second - first)


def ball(dim):
    return np.array([special.jn_zeros(dim // 2 - 1 + degree, 1)[0] ** 2 for degree in (0, 1, 1)])


def anharmonic():
    levels = np.array([by_collocation(lambda t, c=c: t**2 + c * t**4, -7, 7)[:2] for c in np.linspace(0.1, 0.5, 10)])
    return levels[:, 0].sum() + np.r_[0, np.sort(levels[:, 1] - levels[:, 0])]


def chain():
    frequencies = np.linalg.eigvalsh(np.eye(10) + 0.2 * (np.eye(10, k=1) + np.eye(10, k=-1))) ** 0.5
    return frequencies.sum() + np.r_[0, 2 * frequencies]


def local_energy():
    """Hu/u of the correlated ground state, at one point."""

    def u(x):
        return torch.exp(-(x.square() + (x - x.roll(-1)).cosh().log()).sum() / 2)

    x = torch.linspace(-1, 2, 10).double().sin()
    w = testbed.PROBLEMS["correlated"].problem.potential(x[None])
    return (w - torch.autograd.functional.hessian(u, x).trace() / u(x)).numpy()


def by_subspace(name):
    return rl.solve(testbed.PROBLEMS[name].problem, testbed.PROBLEMS[name].k, rl.Subspace(tol=1e-10)).eigenvalues


RECOMPUTED = {
    "square": lambda: cube(2, lambda t: np.exp(2 - t**2)),
    "cube_square": lambda: cube(10, lambda t: (np.pi * t) ** 2),
    "cube_exponential": lambda: cube(10, lambda t: np.exp(2 - t**2)),
    "cube_50": lambda: cube(50, lambda t: (np.pi * t) ** 2)[:1],
    "ball_10": lambda: ball(10),
    "ball_20": lambda: ball(20),
    "interval": lambda: (np.pi * np.arange(1, 5)) ** 2,
    "well_5": lambda: [5 * np.pi**2],
    "mathieu": lambda: by_collocation(lambda t: 2 * np.cos(2 * t), 0, np.pi)[:5],
    "oscillator_2": lambda: [2, 4, 4, 6, 6, 6],
    "hydrogen": lambda: [-1 / 2] + [-1 / 8] * 4,
    "chain_10": chain,
    "correlated": local_energy,
    "anharmonic_10": anharmonic,
    "simplex": lambda: np.pi**2 * np.array([55, 66, 75, 79, 82, 87]),
    "hopping": lambda: (
        rl.solve(rl.Langevin(rl.Space(1), lambda x: 4 * (x**2 - 1) ** 2, 1), 2, rl.Subspace(tol=1e-10)).eigenvalues
    ),
    "trapped_fermions": lambda: [9, 10, 10, 11],  # the centre has 1, 2, 2, 3, and the rest 2 · (2 + 2)
    "ring": lambda: inseparable.phi4_levels(size=16_000)[0],
    **{name: lambda name=name: by_subspace(name) for name in ("disk", "l_shape", "drum")},
}


@pytest.mark.parametrize("name", RECOMPUTED)
def test_a_reference_has_the_digits_that_it_claims(name):
    """test_references.py has the ellipse and the rotors. The atoms' values cannot be recomputed to their digits."""
    benchmark = testbed.PROBLEMS[name]
    allowed = 10.0**-benchmark.digits * abs(benchmark.eigenvalues).max()
    assert benchmark.eigenvalues == pytest.approx(RECOMPUTED[name](), abs=allowed, rel=0)


def methods(log):
    """Made in a function, so that they travel by value as a notebook's classes do."""

    class Parabolas(rl.Method):
        def __init__(self, count):
            self.count = count

        def train(self, problem, k, generator):
            with log.open("a") as file:
                file.write("trained\n")
            return lambda x: x * (1 - x) * (x - 0.5) ** torch.arange(self.count)

    class Failing(rl.Method):
        def __init__(self, action):
            self.action = action

        def train(self, problem, k, generator):
            self.action()

    return Parabolas, Failing


def test_runs_are_scored_and_cached_and_failures_are_rows(tmp_path):
    Parabolas, Failing = methods(log := tmp_path / "log")
    failing = {"raises": Failing(lambda: 1 / 0), "dies": Failing(lambda: os._exit(3))}
    runs = testbed.compare({"good": Parabolas(12), **failing}, ["interval"], seeds=1, cache=tmp_path)
    assert runs.status.tolist() == ["ok", "raised", "crashed"]
    assert "ZeroDivisionError" in runs.message[1] and runs.converged.tolist() == [True, False, False]
    assert runs.error[0] < 1e-5 and runs.coverage[0] == 1
    assert runs.error[0] == pytest.approx(
        abs(runs.eigenvalues[0] - (np.pi * np.arange(1, 5)) ** 2).max() / (4 * np.pi) ** 2
    )
    table = testbed.summary(runs)
    assert table.failed.tolist() == [0, 1, 1] and runs.functions[0] == 12 and runs.functions[1:].isna().all()
    assert [line.split()[-2] for line in testbed.to_markdown(table).splitlines()[2:]] == ["12", "n/a", "n/a"]
    assert [line.split(",")[-1] for line in testbed.to_csv(table).splitlines()] == ["functions", "12", "", ""]
    testbed.plot(runs.assign(method=["_a $\\bad{$", "b", "c"])).savefig(io.BytesIO())

    again = testbed.compare({"renamed": Parabolas(12), "poor": Parabolas(4)}, "interval", [0], cache=tmp_path)
    assert log.read_text().count("trained") == 2
    assert again.seconds[0] == runs.seconds[0] and again.error[1] > 0.1 and not again.converged[1]


def test_runs_that_do_not_count_their_functions_have_a_summary():
    runs = pd.DataFrame(dict(method=["a"], problem="b", status="ok", error=0.1, bar=0.2, coverage=1.0, seconds=3.0))
    table = testbed.summary(runs.assign(converged=True))
    assert testbed.to_latex(table).splitlines()[4] == r"b & a & 1 & 0 & 1 & 0.1 & 0.1 & 0.2 & 1 & 3 & n/a \\"


class Polynomials(rl.Method):
    evaluation_points = 2**10

    def train(self, problem, k, generator):
        return lambda x: x * (1 - x) * x ** torch.arange(7)


INTERVAL = rl.Problem(rl.Box([0], [1]))
TINY = rl.Penalized(steps=2, width=4, evaluation_points=4096, restarts=0)


@pytest.mark.parametrize(
    ("method", "stage", "counts"),
    [
        (Polynomials(), f"{__name__}.Polynomials.train", True),
        (Polynomials(), "ritzlib.own.estimate.ritz_pairs", True),
        (Polynomials(), "ritzlib.own.method.Method._reference_solve", False),
        (Polynomials(), "ritzlib.own.estimate._not_zero_on_walls", False),
        (TINY, "ritzlib.penalized.training.Training.run", True),
        (TINY, "ritzlib.penalized.bars.sampler_following", True),
        (TINY, "ritzlib.penalized.bars.gain_in_a_larger_space", False),
        (TINY, "ritzlib.penalized.bars.late_change", False),
        (rl.Subspace(), "ritzlib.subspace.method.solve_by_gauss_rules", True),
    ],
)
def test_the_seconds_cover_the_eigenvalues_and_no_work_for_the_bars_alone(method, stage, counts, monkeypatch):
    clock, original, delays = time.perf_counter, pkgutil.resolve_name(stage), []

    def slow(*args, **kwargs):
        delays.append(1000)
        return original(*args, **kwargs)

    monkeypatch.setattr(stage, slow)
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + sum(delays))
    seconds = comparison._solve(Solve(INTERVAL, 2, method), "cpu")["seconds"]
    assert delays and 0 < seconds - counts * sum(delays) < 500


def test_each_kind_of_method_counts_its_trial_functions():
    def count(problem, method):
        return comparison._solve(Solve(problem, 2, method), "cpu")["functions"]

    assert count(INTERVAL, Polynomials()) == 7 and count(INTERVAL, TINY) == 2
    assert 4 < count(INTERVAL, rl.Subspace(tol=1e-2)) <= count(INTERVAL, rl.Subspace(tol=1e-12))
    network = rl.Subspace(steps=1, width=8, spare=3, evaluation_points=4096)
    assert count(rl.Problem(rl.Space(4), lambda x: x.square().sum(1)), network) == 5


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        yield local


def test_a_method_that_overruns_is_stopped_on_a_dask_cluster_too(cluster, tmp_path):
    slow = {"slow": methods(None)[1](lambda: time.sleep(1000))}
    options = dict(seeds=1, cache=tmp_path, scheduler=cluster.scheduler_address)
    assert testbed.compare(slow, ["interval"], timeout=2, **options).status[0] == "overran"
    assert testbed.compare({"ours": rl.Subspace()}, ["interval"], **options).error[0] < 1e-8


def test_compare_works_inside_a_dask_worker_and_makes_a_truncated_run_again(cluster, tmp_path):
    with cluster.get_client() as client:
        runs = client.submit(testbed.compare, {"ours": rl.Subspace()}, ["interval"], seeds=1, cache=tmp_path).result()
    assert runs.error[0] < 1e-8

    (path,) = tmp_path.rglob("*.json")
    path.write_bytes(path.read_bytes()[:40])
    again = testbed.compare({"ours": rl.Subspace()}, ["interval"], seeds=1, cache=tmp_path)
    assert again.eigenvalues[0] == runs.eigenvalues[0] == json.loads(path.read_bytes())["eigenvalues"]


def test_timed_jobs_have_a_process_each_and_a_failure_keeps_its_traceback(tmp_path):
    jobs = {tmp_path / "a.json": Measure(lambda seed: os.getpid()), tmp_path / "b.json": Measure(lambda seed: 1 / seed)}
    computed = compute(jobs, 0, alone=True)
    assert stored_record(next(computed))["values"] != os.getpid()
    with pytest.raises(ProcessError, match="ZeroDivisionError") as caught:
        next(computed)
    assert "in <lambda>" in caught.value.__notes__[0]


def test_the_digest_follows_the_users_code():
    def made(body="return scale * x", scale=1, rate=0.1):
        namespace = {"__name__": "__main__", "rl": rl, "scale": scale}
        exec(
            f"def helper(x): {body}\nclass Mine(rl.Method):\n rate = {rate}\n def train(self): return helper", namespace
        )
        return digest(namespace["Mine"]())

    assert made() == made()
    assert len({made(), made(body="return scale + x"), made(scale=2), made(rate=0.2)}) == 4
    assert digest(rl.Subspace(steps=1)) != digest(rl.Subspace(steps=2))
    assert digest(np.random.default_rng(1)) == digest(np.random.default_rng(1)) != digest(np.random.default_rng(2))
    assert digest(torch.nn.Linear(2, 2)) != digest(torch.nn.Linear(2, 2))


MODULE = """
import functools, torch, ritzlib as rl
POWER = 1
@functools.cache
def scale(): return 1
class Mine(rl.Method):
    def train(self, problem, k, generator):
        import my_helper
        return lambda x: scale() * (x * (1 - x)) ** POWER
"""


def test_a_run_uses_the_users_module_as_the_digest_saw_it(tmp_path, monkeypatch):
    (tmp_path / "my_method.py").write_text(MODULE)
    (tmp_path / "my_helper.py").write_text("a = 1")
    monkeypatch.syspath_prepend(tmp_path)
    import my_method

    digests = {digest(my_method.Mine())}
    (tmp_path / "my_helper.py").write_text("a = 2")
    digests.add(digest(my_method.Mine()))
    my_method.scale.__wrapped__.__code__ = (lambda: 2).__code__
    digests.add(digest(my_method.Mine()))
    assert len(digests) == 3

    my_method.POWER = 2
    own = testbed.Benchmark(lambda: (rl.Problem(rl.Box([0], [1])), [np.pi**2]), "a closed form", 14)
    runs = testbed.compare({"mine": my_method.Mine()}, {"own": own}, seeds=1, cache=tmp_path)
    assert runs.eigenvalues[0] == pytest.approx([12])


@pytest.mark.parametrize(
    ("name", "value"),
    [("methods", [rl.Subspace()]), ("methods", {"a": rl.Subspace}), ("problems", ["sqare"]), ("problems", [])]
    + [("seeds", 0), ("seeds", [-1]), ("seeds", 1.5), ("timeout", -1), ("workers", 0), ("device", "gpu")],
)
def test_bad_arguments_are_named(name, value, tmp_path):
    with pytest.raises((TypeError, ValueError), match=name):
        testbed.compare(**{"methods": {"a": rl.Subspace()}, "problems": ["square"], name: value}, cache=tmp_path)


def test_names_stay_text():
    table = pd.DataFrame({"method": ["a|b\n<i>*", r"50% & \input{x}_1", '=SUM(1,"2")', "-"], "error": -0.5})
    assert testbed.to_markdown(table).splitlines()[2] == r"| a\|b \<i\>\* | -0.5 |"
    assert testbed.to_latex(table).splitlines()[5] == r"50\% \& \textbackslash{}input\{x\}\_1 & -0.5 \\"
    read = pd.read_csv(io.StringIO(testbed.to_csv(table)))
    assert read.method.tolist() == [*table.method[:2], '\'=SUM(1,"2")', "'-"] and (read.error == -0.5).all()


@pytest.mark.parametrize("rival", [rivals.DeepRitz, rivals.Pinn, rivals.InversePower, rivals.NeuralSvd])
def test_each_rival_finds_two_modes(rival):
    problem = rl.Problem(rl.Box([0], [math.pi]), potential=-5)
    result = rl.solve(problem, 2, rival(steps=1000, rate=0.01, width=16))
    assert result.eigenvalues == pytest.approx([-4, -1], abs=0.04)


@pytest.mark.parametrize(("dim", "omega"), [(2, 1.0), (10, 100.0)])
def test_on_all_of_space_the_rivals_points_fit_the_ground_state_and_every_draw_has_one_norm(dim, omega):
    problem = rl.Problem(rl.Space(dim), lambda x: omega**2 * x.square().sum(1))
    points = shared.Points(problem, torch.Generator().manual_seed(0))
    assert points.deviation == pytest.approx((2 * omega) ** -0.5, rel=0.1)
    norms = []
    for x, weights in (points.draw(4096) for _ in range(10)):
        masses = weights * torch.exp(-omega * x.square().sum(1))
        assert masses @ x.square().sum(1) / masses.sum() == pytest.approx(dim / (2 * omega), rel=0.06)
        norms.append(float(masses.sum()))
    assert np.std(norms) < 0.03 * np.mean(norms)


@pytest.mark.parametrize(
    ("domain", "boundary"),
    [
        (rl.Box([0, -1], [1, 3]), {(0, "lower"): "periodic", (0, "upper"): "periodic"}),
        (rl.Ball(2), "dirichlet"),
        (rl.Space(2), "dirichlet"),
        (rl.Region([lambda x: 1 - x[:, 0] ** 2 - x[:, 1] ** 4], [-1, -1], [1, 1]), "dirichlet"),
    ],
)
def test_the_rivals_operator_agrees_with_autograd(domain, boundary):
    problem = rl.Problem(domain, lambda x: x.square().sum(1), [[2, 0.5], [0.5, 1]], 3, boundary)
    points = shared.Points(problem, torch.Generator().manual_seed(0))
    net, x = shared.Network(problem, 8, 2, points).double(), points.draw(20)[0].double()
    u, Hu = shared.applied(problem, net, x)
    laplacian = sum(along(net, x, direction)[2] for direction in torch.from_numpy(np.linalg.cholesky(problem.matrix).T))
    assert torch.allclose(u, net(x)) and torch.allclose(3 * Hu, x.square().sum(1, keepdim=True) * u - laplacian)
