"""The committed notebooks and runs belong together, and the checks that say so can fail."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest

import ritzlib as rl
from notebooks.tools import execution as notebooks
from ritzlib.compendium import paper
from ritzlib.compendium.study import StaleRunError, Study

ROOT = Path(__file__).parents[1]
PARAMETERS = dict(profile="standard", seed=0, train=False, output="", device="cpu", scheduler="")


@pytest.fixture
def copy(tmp_path):
    for folder in ("ritzlib", "notebooks", "data"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def run(root, *command):
    environment = os.environ | {"PYTHONPATH": str(root)}
    return subprocess.run([sys.executable, *command], cwd=root, env=environment, capture_output=True, text=True)


def nbval(root, name):
    return run(root, "-m", "pytest", "--nbval-lax", "--nbval-current-env", f"notebooks/{name}.ipynb")


@pytest.mark.parametrize("source", notebooks.sources(), ids=lambda path: path.stem)
def test_each_notebook_is_its_source_executed(source):
    assert notebooks.faults(source) == []
    cells = nbformat.read(source.with_suffix(".ipynb"), 4).cells
    assert any("nbval-check-output" in cell.metadata.get("tags", []) for cell in cells)


def test_the_stored_runs_and_figures_are_the_ones_that_the_notebooks_made():
    manifests = [json.loads(path.read_bytes()) for path in (ROOT / "data/claims").glob("*.json")]
    stored = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in (ROOT / "data/runs").glob("[!.]*")}
    assert stored == {name: digest for manifest in manifests for name, digest in manifest["runs"].items()}
    figures = {f"{name}.{kind}" for manifest in manifests for name in manifest["figures"] for kind in ("png", "pdf")}
    assert figures == {path.name for path in (ROOT / "figures").glob("[!.]*")}


@pytest.mark.parametrize("source", notebooks.sources(), ids=lambda path: path.stem)
def test_each_claim_names_a_section_of_its_notebook(source):
    sections = json.loads((ROOT / f"data/claims/{source.stem}.json").read_bytes())["sections"]
    assert set(sections) <= set(re.findall(r"^# ##+ (.*)$", source.read_text("utf-8"), re.MULTILINE))


def test_a_stale_or_unexecuted_notebook_is_caught(copy):
    source = copy / "notebooks/05_ball.py"
    notebook = nbformat.read(source.with_suffix(".ipynb"), 4)
    next(cell for cell in reversed(notebook.cells) if cell.cell_type == "code").execution_count = None
    nbformat.write(notebook, source.with_suffix(".ipynb"))
    assert notebooks.faults(source) == ["unexecuted"]
    source.write_text(source.read_text().replace("< 1.5", "< 15"))
    assert "stale" in notebooks.faults(source)


def test_a_wrong_loss_term_is_caught(copy):
    path = copy / "ritzlib/penalized/terms.py"
    path.write_text(path.read_text().replace("+ 2 * orthogonality", "+ orthogonality"))
    outcome = nbval(copy, "02_training")
    assert outcome.returncode == 1 and "not borne out: the two losses and their gradients agree" in outcome.stdout


def test_a_tampered_run_is_caught(copy):
    result = rl.load(copy / "data/runs/training_default_0.npz")
    result.eigenvalues[0] *= 0.9995
    result.save(copy / "data/runs/training_default_0.npz")
    outcome = nbval(copy, "02_training")
    assert outcome.returncode == 1 and "do not give its stored eigenvalues" in outcome.stdout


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


def test_finished_runs_are_kept_when_a_build_resumes(tmp_path, capsys):
    jobs = {name: paper.SQUARE.run("smoke", k=1, seed=seed) for seed, name in enumerate("ab")}
    study = Study("test", PARAMETERS | {"profile": "smoke", "train": True, "output": str(tmp_path)})
    first = study.runs({"a": jobs["a"]})["a"]
    assert study.runs(jobs)["a"].record["seconds"] == first.record["seconds"]
    assert capsys.readouterr().err.split("\n")[:2] == ["  1 of 1: a", "  1 of 1: b"]


def test_the_advice_loses_no_edit_if_both_files_of_a_notebook_were_edited(copy):
    source = copy / "notebooks/05_ball.py"
    for path in (source, source.with_suffix(".ipynb")):
        path.write_text(path.read_text().replace("Why uniform points fail here", f"Notes in {path.suffix}"))
    with pytest.raises(SystemExit, match="has changed too") as advice:
        notebooks.protect_edits(source)
    arguments = str(advice.value).partition(".venv/bin/jupytext")[2].splitlines()[0].split()
    assert run(copy, "-m", "jupytext", *arguments).returncode == 0
    assert "Notes in .py" in source.read_text()
    assert "Notes in .ipynb" in (copy / arguments[-1]).read_text()


def test_a_build_does_not_overwrite_a_readers_edit(copy):
    path = copy / "notebooks/05_ball.ipynb"
    path.write_text(edited := path.read_text().replace("Why uniform points fail here", "My notes"))
    outcome = run(copy, "-m", "notebooks.tools.build", "figures", "--notebook", "05")
    assert outcome.returncode and "has edits" in outcome.stderr and path.read_text() == edited


@pytest.mark.parametrize(
    "name, wrong",
    [("profile", {"profile": "fast"}), ("train", {"train": "false"}), ("'sede'", {"In": ["# Parameters\nsede = 1"]})],
)
def test_a_wrong_notebook_parameter_is_named(name, wrong):
    with pytest.raises(ValueError, match=name):
        Study("test", PARAMETERS | wrong)


def test_a_wrong_make_parameter_is_named():
    outcome = subprocess.run(["make", "-n", "reproduce", "PROFLE=smoke"], cwd=ROOT, capture_output=True, text=True)
    assert outcome.returncode and "unknown parameter PROFLE" in outcome.stderr
