"""The committed notebooks and runs belong together, and the checks that say so can fail."""

import hashlib
import json
import math
import os
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import jupytext
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import ritzlib as rl
from notebooks.tools import build, execution
from ritzlib.compendium import paper
from ritzlib.compendium.runs import Solve, stored_record
from ritzlib.compendium.study import StaleRunError, Study
from ritzlib.penalized import terms

ROOT = Path(__file__).parents[1]
PARAMETERS = dict(profile="standard", seed=0, train=False, output="", device="cpu", scheduler="")


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """The source of a project's only notebook, beside which is that notebook, executed."""
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path)
    source = tmp_path / "notebooks/00_overview.py"
    write(source, "As built")
    write(source.with_suffix(".ipynb"), "As built")
    return source


def write(path, prose, execution_count=1):
    """Write either file of a notebook of two cells, which was built when its `prose` was "As built"."""
    code = new_code_cell("pass", execution_count=execution_count)
    built_from = execution.digest(new_notebook(cells=[new_markdown_cell("As built"), code]))
    notebook = new_notebook(cells=[new_markdown_cell(prose), code], metadata={"built_from": built_from})
    jupytext.write(notebook, path, fmt="py:percent" if path.suffix == ".py" else "ipynb")


@pytest.mark.parametrize("source", execution.sources(), ids=lambda path: path.stem)
def test_each_notebook_is_its_source_executed(source):
    assert execution.faults(source) == []
    cells = nbformat.read(source.with_suffix(".ipynb"), 4).cells
    assert any("nbval-check-output" in cell.metadata.get("tags", []) for cell in cells)


def test_the_stored_runs_and_figures_are_the_ones_that_the_notebooks_made():
    manifests = [json.loads(path.read_bytes()) for path in (ROOT / "data/claims").glob("*.json")]
    stored = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in (ROOT / "data/runs").glob("[!.]*")}
    assert stored == {name: digest for manifest in manifests for name, digest in manifest["runs"].items()}
    figures = {f"{name}.{kind}" for manifest in manifests for name in manifest["figures"] for kind in ("png", "pdf")}
    assert figures == {path.name for path in (ROOT / "figures").glob("[!.]*")}


@pytest.mark.parametrize("source", execution.sources(), ids=lambda path: path.stem)
def test_each_claim_names_a_section_of_its_notebook(source):
    sections = json.loads((ROOT / f"data/claims/{source.stem}.json").read_bytes())["sections"]
    assert set(sections) <= set(re.findall(r"^# ##+ (.*)$", source.read_text("utf-8"), re.MULTILINE))


def test_a_stale_or_unexecuted_notebook_is_caught(tiny):
    assert execution.faults(tiny) == []
    write(tiny.with_suffix(".ipynb"), "As built", execution_count=None)
    assert execution.faults(tiny) == ["unexecuted"]
    write(tiny, "Rewritten")
    assert execution.faults(tiny) == ["stale", "unexecuted"]


def test_every_stored_run_but_the_published_ones_is_of_this_version():
    stored = [*ROOT.glob("data/runs/[!.]*"), *ROOT.glob("data/*.json")]
    runs = [path for path in stored if not path.name.startswith("published")]
    versions = {path.name: stored_record(path)["versions"]["ritzlib"] for path in runs}
    assert versions and versions == dict.fromkeys(versions, rl.__version__)


def test_notebook_2_catches_a_wrong_loss_term(monkeypatch):
    right = terms.paper_loss

    def half_the_orthogonality(energy, norm, overlaps, eps2):
        return right(energy, norm, overlaps / math.sqrt(2), eps2)

    monkeypatch.setattr(terms, "paper_loss", half_the_orthogonality)
    with pytest.raises(AssertionError, match="not borne out: the two losses and their gradients agree"):
        runpy.run_path(str(ROOT / "notebooks/02_training.py"))


def test_a_tampered_run_is_caught():
    jobs = {"training_default_0": Solve(rl.Problem(rl.Box([0, 0], [1, 1])), 3, rl.Penalized(50.0, 200.0))}
    study = Study("02_training", PARAMETERS)
    results = study.runs(jobs)
    study.verify(jobs, results)
    results["training_default_0"].eigenvalues[0] *= 0.9995
    with pytest.raises(AssertionError, match="'training_default_0' do not give its stored eigenvalues"):
        study.verify(jobs, results)


def test_nbval_sees_that_notebook_2_verifies_its_runs():
    cells = nbformat.read(ROOT / "notebooks/02_training.ipynb", 4).cells
    compared = [cell.outputs for cell in cells if "nbval-check-output" in cell.metadata.get("tags", [])]
    assert "3 runs: the weights give the stored eigenvalues" in str(compared)


@pytest.mark.parametrize(
    "name, job",
    [
        ("width", paper.SQUARE.run("standard", width=33)),
        ("seed", paper.SQUARE.run("standard", seed=1)),
        ("potential", replace(paper.SQUARE, potential="t²").run("standard")),
    ],
)
def test_a_run_with_other_settings_is_refused(name, job):
    with pytest.raises(StaleRunError, match=f"another {name}"):
        Study("03_square", PARAMETERS).runs({"square_seed_0": job})


@pytest.mark.parametrize(
    "name, k, steps",
    [("ball_10", 3, 4000), ("ball_20", 3, (4000, 8000, 8000)), ("ball_20", 4, (4000, 8000, 8000, 8000))],
)
def test_our_steps_keep_the_published_proportions(name, k, steps):
    assert paper.HIGH_DIMENSIONAL[name].run("standard", k).method.steps == steps


def test_finished_runs_are_kept_when_a_build_resumes(tmp_path, capsys):
    jobs = {name: paper.SQUARE.run("smoke", k=1, seed=seed) for seed, name in enumerate("ab")}
    study = Study("test", PARAMETERS | {"profile": "smoke", "train": True, "output": str(tmp_path)})
    first = study.runs({"a": jobs["a"]})["a"]
    assert study.runs(jobs)["a"].record["seconds"] == first.record["seconds"]
    assert capsys.readouterr().err.split("\n")[:2] == ["  1 of 1: a", "  1 of 1: b"]


def test_the_advice_loses_no_edit_if_both_files_of_a_notebook_were_edited(tiny):
    write(tiny, "Notes in .py")
    write(tiny.with_suffix(".ipynb"), "Notes in .ipynb")
    with pytest.raises(FileExistsError, match="has changed too") as advice:
        execution.protect_edits(tiny)
    arguments = str(advice.value).partition(".venv/bin/jupytext")[2].splitlines()[0].split()
    subprocess.run([sys.executable, "-m", "jupytext", *arguments], check=True)
    assert "Notes in .py" in tiny.read_text()
    assert "Notes in .ipynb" in Path(arguments[-1]).read_text()


def test_a_build_does_not_overwrite_a_readers_edit(tiny, monkeypatch):
    notebook = tiny.with_suffix(".ipynb")
    write(notebook, "My notes")
    edited = notebook.read_text()
    monkeypatch.setattr(build, "ROOT", tiny.parents[1])
    monkeypatch.setattr(sys, "argv", ["build", "figures", "--notebook", "00"])
    with pytest.raises(SystemExit, match="00_overview.ipynb has edits"):
        build.main()
    assert notebook.read_text() == edited


def test_an_edit_that_is_saved_during_a_build_stops_it(tiny, monkeypatch):
    notebook = tiny.with_suffix(".ipynb")
    monkeypatch.setattr(build, "execute", lambda *_: write(notebook, "My notes"))
    monkeypatch.setattr(build, "ROOT", tiny.parents[1])
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sys, "argv", ["build", "figures", "--notebook", "00"])
    with pytest.raises(SystemExit, match="00_overview.ipynb has edits"):
        build.main()
    assert "My notes" in notebook.read_text()


@pytest.mark.parametrize(
    "message, wrong",
    [
        ("^profile must be one of .*got 'fast'", {"profile": "fast"}),
        ("^train must be one of .*got 'false'", {"train": "false"}),
        ("^a parameter's name must be one of .*got 'sede'", {"In": ["# Parameters\nsede = 1"]}),
    ],
)
def test_a_wrong_notebook_parameter_is_named(message, wrong):
    with pytest.raises(ValueError, match=message):
        Study("test", PARAMETERS | wrong)


@pytest.mark.parametrize("module", sorted(set(re.findall(r" -m (\w+\.[\w.]+)", (ROOT / "Makefile").read_text()))))
def test_each_module_that_make_runs_exists(module):
    spec = find_spec(module)
    is_package = spec is not None and spec.submodule_search_locations is not None
    assert find_spec(f"{module}.__main__") if is_package else spec


def test_a_wrong_make_parameter_is_named():
    outcome = subprocess.run(["make", "-n", "reproduce", "PROFLE=smoke"], cwd=ROOT, capture_output=True, text=True)
    assert outcome.returncode and "unknown parameter PROFLE" in outcome.stderr
