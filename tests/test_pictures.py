import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from conftest import SAMPLES
from nbclient import NotebookClient

import ritzlib as rl
from notebooks.tools.execution import LocalKernel


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def panels(figure):
    return [ax for ax in figure.axes if ax.get_title()]


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.npz")), ids=lambda path: path.stem)
def test_every_kind_of_result_is_drawn_with_labelled_axes(path):
    result = rl.load(path)
    drawn = panels(result.plot())
    assert len(drawn) == len(result.eigenvalues)
    for ax in [*drawn, *result.plot_spectrum().axes, *result.plot_training().axes]:
        assert ax.get_xlabel() and ax.get_ylabel() and ax.has_data()


def test_a_heat_map_is_masked_to_the_domain():
    image = panels(rl.load(SAMPLES / "subspace_polygon.npz").plot(0))[0].images[0].get_array()
    assert image.mask[:55, 65:].all() and image.mask.mean() == pytest.approx(0.25, abs=0.01)


def test_curves_on_a_huge_interval_show_the_part_where_the_modes_are():
    (ax,) = panels(rl.solve(rl.Problem(rl.Box([-300], [300]), lambda x: x[:, 0] ** 2)).plot())
    assert 3 < ax.get_xlim()[1] < 4


def test_a_slice_shows_the_node_of_its_mode():
    problem = rl.Problem(rl.Box([0] * 4, [1, 1, 1, 2]))
    (ax,) = panels(rl.solve(problem, 2, rl.Subspace(steps=100, evaluation_points=4096)).plot(1))
    assert ax.get_ylabel() == "$x_{4}$" and np.ptp(ax.images[0].get_array()) > 4


def test_a_slice_shows_both_signs_of_a_mode_whose_node_is_oblique_to_every_axis():
    bowl = rl.Problem(rl.Space(10), lambda x: 4 * (x**2).sum(1) - 0.3 * x.sum(1) ** 2)  # u₂ = (Σ x_i) u₁
    (ax,) = panels(rl.solve(bowl, 2, rl.Subspace(steps=10, evaluation_points=4096)).plot(1))
    u = ax.images[0].get_array()
    assert min(u.max(), -u.min()) > abs(u).max() / 4


@pytest.mark.parametrize("wrong", [{"modes": [7]}, {"axes": (0, 0)}, {"through": [0]}])
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must"):
        rl.load(SAMPLES / "subspace_space.npz").plot(**wrong)


def test_a_plot_on_a_cells_last_line_is_drawn_once():
    load = f"import ritzlib as rl\nresult = rl.load({str(SAMPLES / 'subspace_interval.npz')!r})"
    sources = [load, "result.plot()", "result.plot_spectrum()", "figure = result.plot_training()"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    cells = NotebookClient(notebook, kernel_manager_class=LocalKernel).execute().cells
    assert [sum("image/png" in output.get("data", {}) for output in cell.outputs) for cell in cells] == [0, 1, 1, 1]
