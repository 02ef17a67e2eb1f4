"""The lock, the wheel's packages, the making of .venv, and the reader's copies of the notebooks."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import nbformat
import pytest
import yaml
from nbformat.v4 import new_markdown_cell, new_notebook
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from setuptools import find_namespace_packages

from notebooks.tools import install, lab
from notebooks.tools.execution import ROOT, digest
from ritzlib.compendium.study import Study

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
EXTRAS = [line for name, lines in PROJECT["optional-dependencies"].items() if name != "peers" for line in lines]
DIRECT = [Requirement(line) for line in PROJECT["dependencies"] + EXTRAS]
CUDA = ("cuda-", "nvidia-", "triton")  # left to PyTorch, whose CPU build needs none


def applies(requirement, extras=()):
    return not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras))


PINS = filter(applies, map(Requirement, (ROOT / "requirements.lock").read_text().splitlines()))
LOCKED = {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in PINS}


@pytest.mark.skipif(Path(sys.prefix, "conda-meta").exists(), reason="conda's packages do not come from the lock")
def test_the_lock_is_complete_for_this_python():
    waiting, seen = list(DIRECT), set()
    while waiting:
        needed = waiting.pop()
        name = canonicalize_name(needed.name)
        if needed in seen or name.startswith(CUDA):
            continue
        seen.add(needed)
        assert name in LOCKED and needed.specifier.contains(LOCKED[name]), f"the lock does not meet {needed}"
        assert metadata.version(name).partition("+")[0] == LOCKED[name], f"{name} is not installed as locked"
        waiting += [other for other in map(Requirement, metadata.requires(name) or []) if applies(other, needed.extras)]
    assert not [name for name in LOCKED if name.startswith(CUDA)]


def test_the_conda_environment_is_in_step_with_the_lock():
    aliases = {"pytorch-cpu": "torch", "matplotlib-base": "matplotlib", "playwright-python": "playwright"}
    lines = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    conda = {aliases.get(name, name): version for name, _, version in (line.partition("=") for line in lines)}
    for name in (canonicalize_name(requirement.name) for requirement in DIRECT):
        assert f"{LOCKED[name]}.".startswith(f"{conda[name]}."), name
    assert all(conda[name] == LOCKED[name] for name in ("torch", "numpy", "scipy", "shapely", "matplotlib"))


def test_the_wheel_holds_neither_the_notebooks_tools_nor_the_sweeps():
    packages = find_namespace_packages(ROOT, **PYPROJECT["tool"]["setuptools"]["packages"]["find"])
    assert {package.partition(".")[0] for package in packages} == {"ritzlib"}


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        (("3.11.0", "Linux", "x86_64", "2.28"), "^$"),
        (("3.14.9", "Linux", "aarch64", "2.41"), "^$"),
        (("3.13.0", "Darwin", "arm64", "14.0"), "^$"),
        (("3.9.2", "Linux", "x86_64", "2.36"), "Python 3.9.2, .* 3.11 to 3.14"),
        (("3.15.0a1", "Linux", "x86_64", "2.36"), "Python 3.15.0a1, .* 3.11 to 3.14"),
        (("3.12.1", "Linux", "x86_64", "2.17"), "2.17.* glibc 2.28"),
        (("3.12.1", "Darwin", "x86_64", "15.1"), "Apple silicon"),
        (("3.12.1", "Darwin", "arm64", "13.6"), "13.6.* macOS 14"),
        (("3.12.1", "Windows", "AMD64", ""), "Windows"),
    ],
)
def test_only_supported_machines_are_accepted(machine, message):
    assert re.search(message, install.refusal(*machine))


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A folder to set up, on Linux."""
    shutil.copy(ROOT / "requirements.lock", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    return tmp_path


def test_a_wrong_python_gets_a_message_and_no_venv(clone, monkeypatch):
    monkeypatch.setattr(platform, "python_version", lambda: "3.10.13")
    monkeypatch.setattr(sys, "argv", ["install.py"])
    with pytest.raises(SystemExit, match="Python 3.10.13"):
        install.main()
    assert not (clone / ".venv").exists()


def test_a_broken_venv_is_remade_a_sound_one_is_kept_and_cuda_is_announced_or_avoided(clone, monkeypatch, capsys):
    monkeypatch.setattr(install, "_pip", lambda *arguments: print("pip", *arguments))
    (clone / ".venv/old").mkdir(parents=True)
    install.install(cpu_only=False)
    assert re.search("3 GB.*TORCH=cpu.*pip --requirement", capsys.readouterr().out, re.S)
    assert not (clone / ".venv/old").exists()

    (clone / ".venv/new").mkdir()
    install.install(cpu_only=True)
    assert capsys.readouterr().out.startswith(f"pip --no-deps --index-url {install.CPU_INDEX} torch==2.13.0\n")
    assert (clone / ".venv/new").exists()


def test_a_failed_installation_leaves_no_venv(clone, monkeypatch):
    python = clone / "python"
    python.write_text("#!/bin/sh\nmkdir .venv && exit 1\n")  # as Debian's does without python3-venv
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    with pytest.raises(subprocess.CalledProcessError):
        install.install(cpu_only=False)
    assert not (clone / ".venv").exists()


def test_make_does_not_trust_the_stamp_of_a_venv_that_no_longer_runs(clone):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, clone)
    (clone / ".venv/bin").mkdir(parents=True)
    (clone / ".venv/ready").touch()

    def plan():
        return subprocess.check_output(["make", "-n", "lint"], env={"PATH": os.environ["PATH"]}, text=True)

    assert "install.py" in plan()
    (clone / ".venv/bin/python").symlink_to(shutil.which("true"))
    assert "install.py" not in plan()


def publish(path, text):
    notebook = new_notebook(cells=[new_markdown_cell(text)])
    notebook.metadata.built_from = digest(notebook)
    nbformat.write(notebook, path)


def test_the_lab_has_copies_that_follow_the_originals_until_they_are_edited(tmp_path):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "figures").mkdir()
    originals = [tmp_path / f"notebooks/{name}.ipynb" for name in ("edited", "untouched")]
    for path in originals:
        publish(path, "first")
    edited, untouched = sorted(lab.prepare(tmp_path).glob("notebooks/*.ipynb"))
    edited.write_text(edited.read_text().replace("first", "mine"))
    assert "mine" not in originals[0].read_text()

    for path in originals:
        publish(path, "second")
    lab.prepare(tmp_path)
    assert "mine" in edited.read_text() and "second" in untouched.read_text()


def test_a_copy_finds_the_projects_runs_and_figures(tmp_path, monkeypatch):
    for name in ("data/published.json", "figures/a.png"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    monkeypatch.chdir(lab.prepare(tmp_path) / "notebooks")
    parameters = dict(profile="standard", seed=0, train=False, output="", device="cpu", scheduler="")
    assert Study("copy", parameters).root == tmp_path
    assert Path("../figures/a.png").resolve(strict=True).is_relative_to(tmp_path / "build/lab")
