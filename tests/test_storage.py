import json
import subprocess
import sys

import numpy as np
import pytest
from conftest import SAMPLES, TINY

import ritzlib as rl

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
