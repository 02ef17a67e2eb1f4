"""What a user installs: the wheel and the peers."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

import ritzlib as rl
from ritzlib.compendium import cases, inseparable
from ritzlib.testbed import peers
from ritzlib.testbed.peers import elements, monte_carlo, tensor_trains

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0].replace("_", "-").lower()


def test_the_wheel_solves_a_problem_outside_the_checkout_and_without_jupyter(tmp_path):
    shutil.copytree(ROOT / "ritzlib", tmp_path / "source/ritzlib")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "source")
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "./source"], cwd=tmp_path, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = "import sys; sys.modules.update(dict.fromkeys(['IPython', 'nbformat', 'loky', 'distributed']))\n"
    script += "import ritzlib as rl; print(rl.__file__, *rl.solve(rl.Problem(rl.Box([0], [1]))).eigenvalues, sep='\\n')"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert output.startswith(str(tmp_path)) and float(output.splitlines()[1]) == pytest.approx(9.8696044011)
    modules = [sorted(p.relative_to(top) for p in top.glob("ritzlib/**/*.py")) for top in (ROOT, tmp_path / "site")]
    assert modules[0] == modules[1]
    (wheel,) = metadata.distributions(path=[str(tmp_path / "site")])
    required = {name_of(line) for line in wheel.requires if "extra" not in line}
    assert required == {"cloudpickle", "loky", "matplotlib", "numpy", "pandas", "scipy", "shapely", "torch", "tqdm"}


def test_the_version_is_the_same_everywhere():
    assert rl.__version__ == PROJECT["version"] == yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"]


def test_the_book_lists_every_figure():
    page = (ROOT / "notebooks/figures.md").read_text("utf-8")
    assert {path.name for path in ROOT.glob("figures/*.png")} == set(re.findall(r"figures/(\w+\.png)", page))


def test_the_finite_elements_converge_to_the_published_values():
    case = cases.POLYGONS["first drum"]
    coarse, fine = (case.worst(peers.finite_elements(case.problem.domain, 10, *mesh)) for mesh in [(2, 4), (3, 12)])
    assert fine < min(1e-6, coarse / 100)


def test_the_terms_given_to_dmrg_are_the_potential():
    x = torch.linspace(-1, 2, 12).double().view(3, 4)
    for case, terms in [(cases.chain(4, 1), peers.chain_terms(4)), (cases.anharmonic(4, 1), peers.anharmonic_terms(4))]:
        polynomial = x.square().sum(1) + sum(c * x[:, axes].prod(1) for axes, c in terms.items())
        assert torch.allclose(polynomial, case.problem.potential(x))


@pytest.mark.parametrize("name", ["chain", "anharmonic"])
def test_the_operators_given_to_dmrg_have_the_spectrum(name):
    """The Hamiltonian on two sites, put together densely in place of block2's matrix product operator."""
    terms = getattr(peers, f"{name}_terms")(2)
    omega = tensor_trains._self_consistent_frequency(terms, 2)
    site = tensor_trains._site_operators(omega, 16)
    H = np.kron(site["H"], site[""]) + np.kron(site[""], site["H"])
    for axes, coefficient in terms.items():
        first, second = (site[tensor_trains._POWER_NAMES[axes.count(axis)]] for axis in range(2))
        H += coefficient * np.kron(first, second)
    assert getattr(cases, name)(2, 3).worst(np.linalg.eigvalsh(H)[:3]) < 1e-6


def test_the_meshes_are_graded_at_the_inner_corner_of_the_l_shape_alone():
    polygon = cases.POLYGONS["L-shape"].problem.domain
    exponents = elements._corner_exponents(polygon)
    assert sorted(exponents) == pytest.approx([2 / 3, 2, 2, 2, 2, 2])
    assert polygon.starts[elements._is_singular(exponents)].tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("set_up", "make"),
    [(monte_carlo._ring, lambda: inseparable.phi4_ring(8, 1)), (monte_carlo._helium, inseparable.helium)],
)
def test_netket_is_given_our_problem(set_up, make, monkeypatch):
    """NumPy stands in for jax.numpy, which has its interface."""
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(numpy=np))
    monkeypatch.setitem(sys.modules, "jax.numpy", np)
    monkeypatch.setattr(monte_carlo, "_network", lambda features, envelope: None)
    monkeypatch.setattr(inseparable, "phi4_levels", lambda dim, k: np.zeros((2, k)))  # not needed, and slow
    particles, dim, mass, potential, _ = set_up()
    problem = make().problem
    x = np.random.default_rng(0).normal(size=(5, particles * dim))
    assert [potential(point) for point in x] == pytest.approx(problem.potential(torch.from_numpy(x)).tolist())
    assert problem.diffusion.constant * problem.matrix == pytest.approx(np.eye(particles * dim) / (2 * mass))


def test_dmrg_solves_a_short_chain():
    pytest.importorskip("block2")
    assert cases.chain(4, 3).worst(peers.dmrg(peers.chain_terms(4), 3, 6, 16, 4, 0)) < 1e-6


def test_the_hp_elements_reach_the_published_values():
    pytest.importorskip("ngsolve")
    case = cases.POLYGONS["L-shape"]
    assert case.worst(peers.hp_elements(case.problem.domain, 10, 9, 9)) < 1e-8


def test_shooting_finds_the_oscillators_levels():
    pytest.importorskip("pyslise")
    assert peers.shooting(lambda t: t**2, -10, 10, 3, 1e-10) == pytest.approx([1, 3, 5], rel=1e-9)
