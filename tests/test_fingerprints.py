"""A stored run is reused for the same problem and the same code, and for no other."""

import json
import linecache
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import SAMPLES, TINY

import ritzlib as rl
from ritzlib.compendium.executor import compute
from ritzlib.compendium.runs import Measure, Solve, stored_record
from ritzlib.compendium.study import Study
from ritzlib.numerics.digest import digest, method_fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")
INTERVAL = rl.Problem(rl.Box([0], [1]))


def square_well(domain, length, center=0.0, energy=1.0, slope=0.0):
    """A function from a relative width and depth, and a type, to the problem. A `slope` leads to a far well."""

    def problem(width=1.0, depth=1.0, dtype=torch.float64):
        def potential(x):
            t = (x[:, 0].to(dtype) - center).abs() / length
            return energy * (slope * t - 40 * depth * (t < width / 2).to(dtype))

        return rl.Problem(domain, potential, diffusion=energy * length**2)

    return problem


def double_well(width=1.0, depth=1.0, dtype=torch.float64):
    def energy(x):
        return 1e-20 * depth * (((x[:, 0].to(dtype) - 2e-8) / (1e-9 * width)) ** 2 - 1) ** 2

    return rl.Langevin(rl.Space(1), energy, kT=4e-21)


FAMILIES = {
    "nanometres": square_well(rl.Space(1), 5e-9, energy=1e-21),
    "kilometres": square_well(rl.Space(1), 1e5),
    "far from the origin": square_well(rl.Space(1), 1, center=1000.1, slope=1),
    "half-line": square_well(rl.Box([0], [math.inf]), 5e-9, center=5e-9),
    "huge box": square_well(rl.Box([-1e6], [1e6]), 1, slope=1),
    "Langevin": double_well,
}


@pytest.mark.parametrize("name", FAMILIES)
def test_load_tells_problems_apart_at_their_own_scale(name, tmp_path):
    problem, path = FAMILIES[name], tmp_path / "result.npz"
    rl.solve(problem(), 1, rl.Subspace(tol=1e-3)).save(path)
    for same in (problem(), problem(depth=1 + 1e-14), problem(dtype=torch.float32)):
        assert rl.load(path, same).problem is same
    others = [problem(width=2), problem(width=1.01), problem(depth=1.0001), problem(depth=1.02, dtype=torch.float32)]
    for other in others:
        with pytest.raises(ValueError, match="differ in (potential|energy)$"):
            rl.load(path, other)


def test_a_second_well_outside_the_modes_box_is_noticed():
    one = rl.Problem(rl.Space(1), lambda x: x[:, 0] ** 2)
    two = rl.Problem(rl.Space(1), lambda x: torch.minimum(x[:, 0] ** 2, (x[:, 0] - 100) ** 2))
    assert list(two.differences(one.fingerprint([[-6], [6]]))) == ["potential"]


def test_a_small_well_in_twenty_dimensions_is_noticed():
    narrow, wide = (rl.Problem(rl.Space(20), lambda x, r=r: -1.0 * (x.norm(dim=1) < r)) for r in (1, 1.02))
    assert list(wide.differences(narrow.fingerprint([[-3] * 20, [3] * 20]))) == ["potential"]


@pytest.fixture
def study(tmp_path):
    parameters = dict(profile="smoke", seed=0, train=True, output=str(tmp_path), device="cpu", scheduler="")
    return Study("test", parameters)


def test_a_study_shares_a_run_only_between_equal_problems(study):
    problem, method = FAMILIES["far from the origin"], rl.Subspace(tol=1e-3)
    runs = study.runs({name: Solve(problem(width), 1, method) for name, width in dict(a=1, b=1.1, c=1).items()})
    assert runs["b"].eigenvalues[0] < runs["a"].eigenvalues[0] - 0.1
    assert sorted(study.files) == ["a.npz", "b.npz"]


def test_a_study_follows_a_methods_attributes_and_code(study):
    class Powers(rl.Method):
        def __init__(self):
            self.powers = [1]

        def train(self, problem, k, generator):
            return lambda x: (x * (1 - x)) ** torch.tensor(self.powers)

    method = Powers()

    def run():
        return study.runs({"mine": Solve(INTERVAL, 1, method)})["mine"]

    first = run()
    assert first.eigenvalues == pytest.approx([10], rel=1e-3) and run().record == first.record
    method.powers[0] = 2
    assert run().eigenvalues == pytest.approx([12], rel=1e-3)
    Powers.train = lambda *_: lambda x: torch.sin(math.pi * x)
    assert run().eigenvalues == pytest.approx([math.pi**2], rel=1e-3)


def test_an_attribute_named_as_a_setting_of_the_run_counts():
    one, other = (Solve(INTERVAL, 1, type("Mine", (rl.Method,), {})()) for _ in range(2))
    one.method.seed, other.method.seed = 1, 2
    assert one.settings(0) != other.settings(0)


CELL = """
import torch
class Net(torch.nn.Linear):
    def __init__(self, dim: int) -> None:
        super().__init__(dim, 1)
    def forward(self, y):
        return activations[0](super().forward(y))
activations = (lambda z: (z + 0.5).tanh(), lambda z: lambda: f"{z!r:>4} {'a'}")
"""


def in_a_cell(source, monkeypatch):
    """The variables of a cell whose source is kept as IPython keeps it."""
    name, variables = f"/ipykernel/{hash(source)}.py", {"__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, name, (len(source), None, source.splitlines(True), name))
    exec(compile(source, name, "exec"), variables)
    return variables


def test_code_has_one_digest_in_every_python_and_any_layout(monkeypatch):
    for source in (CELL, "# a comment\n" + CELL.replace("tanh(), ", "tanh(),\n  ")):
        assert digest(in_a_cell(source, monkeypatch)["Net"]) == "8003cae9f2156137983a"


def test_lambdas_on_one_line_differ():
    square, cube, nested = lambda z: z**2, lambda z: z**3, lambda z: max([1], key=lambda z: z**2) + z
    again = [lambda z: z**2][0]
    assert digest(square) == digest(again) and len({digest(square), digest(cube), digest(nested)}) == 3


def test_the_last_digits_of_an_array_do_not_count():
    nodes = np.polynomial.legendre.leggauss(16)[0]
    assert digest(nodes) == digest(np.nextafter(nodes, 1)) != digest(nodes * (1 + 1e-9))


def test_a_worker_resumes_the_checkpoint_of_a_notebooks_network(tmp_path, monkeypatch):
    method, path = rl.Penalized(**TINY, network=in_a_cell(CELL, monkeypatch)["Net"]), tmp_path / "run.npz"
    rl.solve(INTERVAL, 1, method, checkpoint=path.with_suffix(".checkpoint"), callback=lambda step, _: step == 3)
    list(compute({path: Solve(INTERVAL, 1, method)}, 0, checkpoints=True))
    assert rl.load(path).record["settings"] == method_fingerprint(method)


def test_a_measurement_follows_a_class_and_a_problem_but_not_its_use():
    problem = rl.Problem(rl.Box([0], [1]), lambda x: x[:, 0])

    class Settings:
        k = 1

    job = Measure(lambda seed: rl.solve(problem, Settings.k).eigenvalues)
    before = job.compute(0, "cpu", None)["run"]
    assert job.settings(0) == before
    Settings.k = 2
    assert job.settings(0) != before


def bowl(depth=1.0):
    return rl.Problem(rl.Box([0] * 4, [1, 1, 1, math.inf]), lambda x: depth * (x**2).sum(1))


SHORT = rl.Subspace(steps=6, width=4, evaluation_points=4096)


def test_a_checkpoint_on_sampled_points_resumes_only_its_own_problem(tmp_path):
    path, steps = tmp_path / "state", []
    rl.solve(bowl(), 1, SHORT, checkpoint=path, callback=lambda step, _: step == 3)
    assert np.ptp(json.loads(torch.load(path)["identity"])["fingerprint"]["box"], axis=0).max() < 100
    with pytest.raises(ValueError, match="differ in potential$"):
        rl.solve(bowl(1.001), 1, SHORT, checkpoint=path)
    rl.solve(bowl(), 1, SHORT, checkpoint=path, callback=lambda step, _: steps.append(step))
    assert len(steps) == 3
    torch.save(torch.load(path) | {"version": 99}, path)
    with pytest.raises(ValueError, match="upgrade ritzlib"):
        rl.solve(bowl(), 1, SHORT, checkpoint=path)


def test_a_subspace_checkpoint_of_release_0_2_resumes(tmp_path):
    path, steps = shutil.copy(SAMPLES / "format_2/subspace.checkpoint", tmp_path), []
    for problem, method, name in ((bowl(1.001), SHORT, "potential"), (bowl(), replace(SHORT, steps=7), "steps")):
        with pytest.raises(ValueError, match=f"differ in {name}"):
            rl.solve(problem, 1, method, checkpoint=path)
    rl.solve(bowl(), 1, SHORT, checkpoint=path, callback=lambda step, _: steps.append(step))
    assert len(steps) == 3


def test_a_checkpoint_of_release_0_2_with_an_own_optimiser_resumes_with_a_warning(tmp_path):
    path, steps = shutil.copy(SAMPLES / "format_2/own_optimizer.checkpoint", tmp_path), []
    with pytest.raises(ValueError, match="differ in optimizer"):
        rl.solve(INTERVAL, 1, rl.Penalized(**TINY), checkpoint=path)
    method = rl.Penalized(**TINY, optimizer=torch.optim.Adam)
    with pytest.warns(UserWarning, match="optimizer cannot be checked"):
        rl.solve(INTERVAL, 1, method, checkpoint=path, callback=lambda step, _: steps.append(step))
    assert steps == [4, 5, 6]


def test_a_result_of_release_0_2_refuses_another_problem():
    path = SAMPLES / "format_2/bowl.npz"
    assert rl.load(path, bowl()).problem is not None
    with pytest.raises(ValueError, match="differ in potential"):
        rl.load(path, bowl(1.01))


@pytest.mark.parametrize("depth, same", [(1, True), (1.001, False)])
def test_a_studys_langevin_run_of_release_0_2_serves_its_own_problem(depth, same):
    job = Solve(rl.Langevin(rl.Space(1), lambda x: depth * x[:, 0] ** 2, 1), 1, rl.Subspace())
    assert any(job.differences(job.settings(0), stored_record(SAMPLES / "format_2/langevin_run.npz"))) != same
