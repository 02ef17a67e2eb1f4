"""A long solve shows its stage from the start, in a terminal and in Jupyter, and a short one shows nothing."""

import os
import subprocess
import sys
import termios
import threading
from contextlib import suppress

import nbformat
import pytest
from conftest import TINY
from nbclient import NotebookClient

import ritzlib as rl
from notebooks.tools.execution import LocalKernel

pytestmark = pytest.mark.filterwarnings("ignore::ritzlib.ConvergenceWarning")

# The potential stalls once, on its sixth call, which is early in the search for wells.
SLOW_SEARCH = """
import itertools, time
import ritzlib as rl
calls = itertools.count()
def potential(x):
    time.sleep(4 * (next(calls) == 5))
    return x.square().sum(1)
result = rl.solve(rl.Problem(rl.Space(4), potential), 1, rl.Subspace(steps=10, evaluation_points=4096))
"""
STAGES = ["searching for wells", "finding the first modes", "training", "estimating the errors"]


def assert_in_order(stages, text):
    positions = [text.index(stage) for stage in stages]
    assert positions == sorted(positions)


class Parabola(rl.Method):
    def train(self, problem, k, generator):
        return lambda x: (x * (1 - x)).prod(1)


@pytest.mark.parametrize(
    "method, stages",
    [
        (rl.Penalized(**TINY), ["choosing the penalties", "mode 1 of 1", "estimating the errors"]),
        (rl.Subspace(), ["searching for wells", "solving and refining, round 1"]),
        (Parabola(), ["searching for wells", "Parabola.train", "Rayleigh–Ritz"]),
    ],
)
def test_every_method_names_its_stages_when_asked(square, method, stages, capsys):
    rl.solve(square, 1, method, progress=True)
    assert_in_order(stages, capsys.readouterr().err)


def test_a_solve_that_raises_leaves_no_thread_that_draws(square):
    rl.solve(square, progress=True)  # tqdm starts a lasting thread of its own
    before = threading.enumerate()
    with pytest.raises(ValueError, match="k, for Penalized"):
        rl.solve(square, 100, rl.Penalized(), progress=True)
    assert threading.enumerate() == before


def test_a_kernel_shows_a_long_search_and_no_short_solve():
    quick = "result = rl.solve(rl.Problem(rl.Box([0], [1])))"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in (SLOW_SEARCH, quick)])
    slow, quick = NotebookClient(notebook, kernel_manager_class=LocalKernel).execute().cells
    assert_in_order(STAGES, "".join(output.text for output in slow.outputs))
    assert quick.outputs == []


def test_a_terminal_shows_a_long_search():
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))  # a new one has no rows to draw on
    with subprocess.Popen([sys.executable, "-c", SLOW_SEARCH], stderr=terminal):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux raises where the terminal closes
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert_in_order(STAGES, shown.decode())
