"""Create .venv from requirements.lock, or bring it up to date.

The Makefile runs this file before anything is installed, with whichever python3 it finds. So it imports only the
standard library, and keeps to the syntax of Python 3.6.
"""

import argparse
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

VENV, LOCK = Path(".venv"), Path("requirements.lock")
PYTHON = str(VENV / "bin/python")
OLDEST, NEWEST = (3, 11), (3, 14)
# The machines for which the locked PyTorch has wheels, with the oldest glibc or macOS that they run on.
PLATFORMS = {("Linux", "x86_64"): (2, 28), ("Linux", "aarch64"): (2, 28), ("Darwin", "arm64"): (14,)}
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
CUDA_NOTICE = """On Linux, the PyTorch on PyPI comes with CUDA libraries: about 3 GB to download.
No stored run needs a GPU. For about 0.5 GB in all, press Ctrl-C and run:  make setup TORCH=cpu"""


def refusal(python: str, system: str, machine: str, release: str) -> str:
    """Why the lock cannot be installed on such a machine, or "". `release` is the version of its glibc or macOS."""
    if not OLDEST <= _numbers(python)[:2] <= NEWEST:
        return f"python3 is Python {python}, and this project needs 3.11 to 3.14. Put one of those first on your PATH."
    if (system, machine) not in PLATFORMS or _numbers(release) < PLATFORMS[system, machine]:
        return (
            f"The pinned packages do not run on this machine ({system}, {machine}, {release or 'unknown release'}). "
            "They need Linux on x86-64 or Arm with glibc 2.28 or later, or macOS 14 or later on Apple silicon."
        )
    return ""


def install(cpu_only: bool) -> None:
    """Fill .venv. One that is broken or another Python's is remade, and a new one is kept only if all goes well."""
    if _venv_runs(f"import pip, sys; assert sys.version_info[:2] == {sys.version_info[:2]}"):
        _install_packages(cpu_only)
        return
    if VENV.exists():
        print(f"Remaking .venv with Python {platform.python_version()}: it is broken, or another Python made it.")
        shutil.rmtree(VENV)
    try:
        subprocess.run([sys.executable, "-m", "venv", str(VENV)], check=True)
        _install_packages(cpu_only)
    except BaseException:
        shutil.rmtree(VENV, ignore_errors=True)
        raise


def _install_packages(cpu_only: bool) -> None:
    (torch,) = re.findall(r"^torch==(\S+)", LOCK.read_text(), re.MULTILINE)
    has_torch = _venv_runs(f"from importlib.metadata import version; assert version('torch').startswith('{torch}')")
    if platform.system() == "Linux" and not has_torch:  # on macOS, PyPI's build has no CUDA
        if cpu_only:
            _pip("--no-deps", "--index-url", CPU_INDEX, f"torch=={torch}")
        else:
            print(CUDA_NOTICE)
    print(f"Installing {LOCK} into {VENV} ...", flush=True)
    _pip("--requirement", str(LOCK))
    _pip("--no-deps", "--no-build-isolation", "--editable", ".")


def _pip(*arguments: str) -> None:
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *arguments], check=True)


def _venv_runs(code: str) -> bool:
    return Path(PYTHON).exists() and subprocess.call([PYTHON, "-I", "-c", code], stderr=subprocess.DEVNULL) == 0


def _numbers(version: str) -> "tuple[int, ...]":
    return tuple(int(number) for number in re.findall(r"\d+", version))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", choices=("pypi", "cpu"), default="pypi", help="where PyTorch comes from")
    options = parser.parse_args()
    release = platform.mac_ver()[0] or platform.libc_ver()[1]
    reason = refusal(platform.python_version(), platform.system(), platform.machine(), release)
    if reason:
        sys.exit(f"{reason}\nNothing was installed.")
    try:
        install(cpu_only=options.torch == "cpu")
    except (subprocess.CalledProcessError, KeyboardInterrupt):
        sys.exit("The set-up did not finish. The same command tries again.")


if __name__ == "__main__":
    main()
