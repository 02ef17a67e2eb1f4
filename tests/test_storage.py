import json
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import SAMPLES, TINY

import ritzlib as rl
from ritzlib.result import Doubt

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")


@pytest.fixture(scope="module")
def result():
    return rl.solve(rl.Problem(rl.Ball(2), lambda x: x[:, 0]), 2, rl.Penalized(**TINY))


def test_a_result_loads_whole(result, tmp_path):
    result.save(tmp_path / "no suffix")
    loaded, x = rl.load(tmp_path / "no suffix"), [[0.1, 0.2], [2, 0]]
    assert (loaded.eigenfunctions(x) == result.eigenfunctions(x)).all() and not loaded.eigenfunctions(x)[1].any()
    assert repr(loaded) == repr(result) and loaded.record == result.record
    assert (loaded.history["eigenvalues"] == result.history["eigenvalues"]).all()
    assert (loaded.corrected_eigenvalues == result.corrected_eigenvalues).all()


def test_a_file_keeps_each_doubts_cause(result, tmp_path):
    replace(result, doubts=[Doubt("too inexact", "it is rough"), "plain words"]).save(tmp_path / "r")
    doubts = rl.load(tmp_path / "r").doubts
    assert doubts == ["it is rough", "plain words"] and [doubt.cause for doubt in doubts] == ["too inexact", "unnamed"]
    older = rewritten(tmp_path / "older.npz", {"doubts": ["training was interrupted", "it is rough"]})
    assert [doubt.cause for doubt in rl.load(older).doubts] == ["interrupted", "unnamed"]


def test_committed_samples_of_format_1_open_in_a_new_process():
    expected = json.loads((SAMPLES / "expected.json").read_text())
    script = "import sys, json, ritzlib as rl\nfor name, case in json.load(sys.stdin).items():\n"
    script += " r = rl.load(name); print([*r.eigenvalues.tolist(), *r.eigenfunctions([case['x']])[0].tolist()])"
    lines = subprocess.check_output([sys.executable, "-c", script], input=json.dumps(expected), text=True, cwd=SAMPLES)
    for line, case in zip(lines.splitlines(), expected.values(), strict=True):
        assert json.loads(line) == pytest.approx(case["eigenvalues"] + case["eigenfunctions"], rel=1e-4, abs=1e-5)


def test_a_failed_save_keeps_the_old_file(result, tmp_path, monkeypatch):
    def full_disk(file, **_):
        file.write(b"half")
        raise OSError("no space left")

    (tmp_path / "r").write_bytes(b"old")
    monkeypatch.setattr(np, "savez_compressed", full_disk)
    with pytest.raises(OSError):
        result.save(tmp_path / "r")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("damage", ["empty", "truncated", "flipped", "text", "foreign", "pickle", "newer"])
def test_a_bad_file_gives_a_clear_error(result, tmp_path, damage):
    path = tmp_path / "r.npz"
    result.save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    raw = {"empty": b"", "truncated": whole[:-99], "flipped": whole[:99] + b"xxxx" + whole[103:], "text": b"1,2\n"}
    headers = {"pickle": np.array([print]), "newer": str(arrays["header"]).replace('"version": 1', '"version": 99')}
    if damage in raw:
        path.write_bytes(raw[damage])
    else:
        np.savez(path, **arrays | {"header": headers[damage]} if damage in headers else {"a": np.ones(3)})
    with pytest.raises(ValueError, match="upgrade ritzlib" if damage == "newer" else "r.npz.*not a ritzlib result"):
        rl.load(path)


def test_points_of_the_wrong_shape(result):
    with pytest.raises(ValueError, match=r"x must have shape \(n, 2\)"):
        result.eigenfunctions([0.1, 0.2])


def test_text_in_a_result_stays_text(result):
    tampered = rl.Result(result.eigenvalues, result.errors, result.modes, notes=["<script>"])
    assert "<script>" not in tampered._repr_html_()


def rewritten(path, header=None, **arrays):
    """A sample with some entries of its header, and some arrays, replaced."""
    stored = dict(np.load(SAMPLES / "subspace_interval.npz"))
    changed = json.loads(str(stored["header"]))
    changed["modes"][1] |= (header or {}).pop("config", {})
    np.savez(path, **stored | arrays | {"header": json.dumps(changed | (header or {}))})
    return path


@pytest.mark.parametrize(
    "changes",
    [
        dict(errors=np.ones(2)),
        dict(errors=np.array([0, -1, 0.0])),
        dict(errors=np.full(3, np.nan)),
        dict(eigenvalues=np.array([1, np.nan, 3])),
        dict(eigenvalues=np.ones(9), errors=np.ones(9), **{"details/residuals": np.ones(9)}),
        dict(header={"doubts": None}),
        dict(header={"doubts": ["one"], "causes": ["one", "two"]}),
        dict(header={"notes": "text"}),
        dict(header={"record": []}),
        dict(header={"config": {"units": 10**13}}),
        dict(header={"modes": ["ResidualModes", {"k": 10**9, "width": 8, "depth": 1}]}),
        {"history/step": np.zeros(2**24)},
    ],
)
def test_a_file_that_does_not_hold_together_is_refused(tmp_path, changes):
    assert rl.load(rewritten(tmp_path / "r.npz")).converged
    np.savez_compressed(tmp_path / "r.npz", **np.load(rewritten(tmp_path / "r.npz", **changes)))
    with pytest.raises(ValueError, match="r.npz.*not a ritzlib result") as caught:
        rl.load(tmp_path / "r.npz")
    assert "allocate" not in str(caught.value)


def test_an_array_that_claims_more_than_it_holds_is_refused(tmp_path):
    with zipfile.ZipFile(rewritten(tmp_path / "r.npz"), "a") as archive, archive.open("history/x.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with pytest.raises(ValueError, match="claims the shape"):
        rl.load(tmp_path / "r.npz")


def test_a_run_that_diverged_still_loads(square, tmp_path):
    rl.solve(square, 2, rl.Penalized.paper(**TINY, learning_rate=1e9)).save(tmp_path / "r")
    loaded = rl.load(tmp_path / "r")
    assert np.isnan(loaded.eigenvalues).all() and "diverged" in loaded.doubts[0]


def test_saving_keeps_a_link_and_a_private_mode(result, tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    result.save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    assert repr(rl.load(tmp_path / "private")) == repr(result)


def test_a_checkpoint_of_format_1_resumes(square, tmp_path):
    steps, path = [], shutil.copy(SAMPLES / "penalized_box.checkpoint", tmp_path)
    resumed = rl.solve(square, 2, rl.Penalized(**TINY), checkpoint=path, callback=lambda step, _: steps.append(step))
    assert steps == [10, 11, 12]
    for name, stored in torch.load(SAMPLES / "penalized_box.checkpoint")["modes"].items():
        if name.startswith("networks.0."):  # its training was finished
            assert torch.equal(resumed.modes.state_dict()[name], stored)
    # As release 0.1.0 ended. It sampled the default ε₁, which makes nearly all of these values, to about 1%.
    assert resumed.eigenvalues == pytest.approx([3171.2411, 6194.6207], rel=0.02)


def test_a_checkpoint_from_another_device_is_named(square, tmp_path):
    state = torch.load(SAMPLES / "penalized_box.checkpoint")
    torch.save(state | {"generator": torch.zeros(16, dtype=torch.uint8)}, tmp_path / "state")  # the size of CUDA's
    with pytest.raises(ValueError, match="checkpoint.*another kind of device"):
        rl.solve(square, 2, rl.Penalized(**TINY), checkpoint=tmp_path / "state")


@pytest.mark.parametrize(
    "name, x, exact",
    [("half_strip", [1, 1], (8 / np.pi**1.5 / np.e) ** 0.5 * np.sin(1)), ("disk", [0, 0], 1.086762)],
)
def test_the_committed_bases_of_format_2_open(name, x, exact):
    """The ground states of w = t² on (0, ∞) × (0, π), and of the unit disk."""
    result = rl.load(SAMPLES / f"format_2/{name}.npz")
    assert result.converged and abs(result.eigenfunctions([x])[0, 0]) == pytest.approx(exact, rel=2e-3)


def test_the_committed_network_of_format_2_opens_and_serves_as_start():
    """The two lowest modes of w = |x|² on R⁴. Their norms come from only 4096 points."""
    old = rl.load(SAMPLES / "format_2/mixture.npz")
    assert abs(old.eigenfunctions([[0.5, 0, 0, 0]])[0, 0]) == pytest.approx(np.exp(-1 / 8) / np.pi, rel=1e-2)
    problem = rl.Problem(rl.Space(4), lambda x: (x**2).sum(1))
    result = rl.solve(problem, 2, rl.Subspace(steps=0, evaluation_points=4096), start=old)
    assert result.eigenvalues == pytest.approx([4, 6], rel=1e-5) and not any("anew" in note for note in result.notes)


@pytest.mark.parametrize(
    "name, coefficients, lowest",
    [
        ("interval", dict(density=4), np.pi**2 / 36),
        ("polygon", {}, 9.639723844021946),
        ("stretched", dict(potential=lambda x: (x**2).sum(1)), 2),
    ],
)
def test_a_file_of_format_1_serves_as_start(name, coefficients, lowest):
    old = rl.load(SAMPLES / f"subspace_{name}.npz")
    problem = rl.Problem(old.modes.domain, **coefficients)
    result = rl.solve(problem, 2, start=old)
    assert result.converged and result.eigenvalues[0] == pytest.approx(lowest, rel=1e-8)
    assert rl.Subspace().confirms(problem, old) == (name != "stretched")  # that file is of another potential
