"""A reader changes a setting, runs all, and sees their own result."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import numpy as np
import pytest

from ritzlib.compendium import paper
from ritzlib.compendium.runs import Measure
from ritzlib.compendium.study import Study
from ritzlib.numerics.digest import differences

ROOT = Path(__file__).parents[1]
PARAMETERS = dict(profile="standard", seed=0, train=False, output="", device="cpu", scheduler="")


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A copy of the data, in which nothing may change but build/."""

    def checksums():
        files = (path for path in tmp_path.rglob("*") if path.is_file() and "build" not in path.parts)
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}

    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RITZLIB_STRICT")
    before = checksums()
    yield tmp_path
    plt.close("all")
    assert checksums() == before


def run_all(name, edits, monkeypatch):
    """The edited notebook's variables, and its figures by name."""
    figures, variables = {}, {"__name__": "__main__"}
    monkeypatch.setattr(Study, "figure", lambda _, figure, name, caption: figures.update({name: figure}))
    cells = jupytext.read(ROOT / "notebooks" / f"{name}.py").cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    for old, new in edits.items():
        assert code.count(old) == 1
        code = code.replace(old, new)
    script = Path("build", f"{name}.py")  # a measurement reads its function's source
    script.parent.mkdir(exist_ok=True)
    script.write_text(code, "utf-8")
    exec(compile(code, script.resolve(), "exec"), variables)
    return variables, figures


def test_another_penalty_in_notebook_3_trains_that_run_alone_and_draws_it(clone, monkeypatch, capsys):
    edits = {"[10, 100, 500, 1000, 10000]": "[10, 40, 1000]", "[10, 62, 125, 200]": "[125, 200]"}
    _, figures = run_all("03_square", edits, monkeypatch)
    assert [path.name.partition("-")[0] for path in (clone / "build/runs").iterdir()] == ["square_eps1_40"]
    x, drawn = figures["fig1_boundary_penalty"].axes[0].collections[0].get_offsets()[1]
    assert x == 40 and drawn == pytest.approx(replace(paper.SQUARE, eps1=40).robin(1)[0], rel=1e-3)
    printed = capsys.readouterr().out
    assert "No stored run has the settings of: square_eps1_40." in printed
    assert "NOT BORNE OUT with your settings: Too small an ε₂ fails" in printed


def test_another_well_in_notebook_10_is_drawn_and_its_check_fails_in_words(clone, monkeypatch, capsys):
    edits = {"0.3 * constants.eV, 3": "0.3 * constants.eV, 2", "< half, 0, barrier)": "< half, barrier / 10, barrier)"}
    edits["bonds, D, steepness, coupling = 6,"] = "bonds, D, steepness, coupling = 2,"
    variables, figures = run_all("10_your_own_problem", edits, monkeypatch)
    drawn = [float(ax.get_title().rpartition("= ")[2]) for ax in figures["quantum_well"].axes]
    raised = (np.array(drawn) - variables["levels"][:2]) / (variables["barrier"] / 10)
    assert (raised > 0.8).all() and (raised < 1).all()  # to first order, a mode's weight inside the well
    ring = figures["ring_spectrum"].axes[0].lines[0].get_ydata()
    assert list(ring) == pytest.approx(np.linalg.eigvalsh(variables["H"])[:3], rel=1e-3)
    printed = capsys.readouterr().out
    assert "NOT BORNE OUT with your settings: the levels are those of the square well" in printed
    assert "own_ring. Training now" in printed and "checked: the table" in printed


def test_a_readers_run_is_kept_and_found_again_under_any_name(clone, capsys):
    job = paper.SQUARE.run("smoke", k=1)
    first = Study("test", PARAMETERS).runs({"mine": job})["mine"]
    assert "Training now" in capsys.readouterr().out
    again = Study("test", PARAMETERS).runs({"renamed": job})["renamed"]
    assert again.record["seconds"] == first.record["seconds"] and not capsys.readouterr().out


def total(seed, values):
    return float(np.sum(values))


def test_runs_whose_names_look_alike_stay_apart(tmp_path):
    jobs = {name: Measure(total, {"values": np.ones(i)}) for i, name in enumerate(["e=1", "e 1", "e/1"])}
    parameters = PARAMETERS | {"profile": "smoke", "train": True, "output": str(tmp_path)}
    for _ in range(2):
        assert list(Study("test", parameters).runs(jobs).values()) == [0, 1, 2]


def test_a_measurement_notices_an_enclosed_array_and_a_default():
    def settings(array, default):
        def measured(seed, n=default):
            return n * array.sum()

        return Measure(measured).settings(0)

    stored = settings(np.ones(2), 3)
    assert differences(stored, settings(np.ones(2), 3)) == []
    assert differences(stored, settings(np.zeros(2), 3)) == differences(stored, settings(np.ones(2), 4)) != []
