"""`tfnpca.plot`, by what its Axes hold."""

import copy
import doctest
import io
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ROOT, blobs, curved, density_only, finish, start
from matplotlib import pyplot
from matplotlib.dates import num2date
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from tfnpca import NeuralPCA, load, plot, report

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
PLANT = ROOT.parent / "shared" / "data" / "plant"
NORMAL = np.random.default_rng(0).normal(size=(2000, 3))


@pytest.fixture(autouse=True)
def no_open_figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def gaussian():
    return NeuralPCA(max_steps=0, random_state=0).fit(NORMAL)


def curves(ax):
    return {line.get_gid(): line.get_xydata() for line in ax.lines if line.get_gid()}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def episodes(ax):
    return [(span.get_x(), span.get_x() + span.get_width()) for span in ax.patches]


def bars(ax):
    """For each column from the top, the lengths to the right and to the left."""
    right, left = ([bar.get_width() for bar in side] for side in ax.containers)
    names = [label.get_text() for label in ax.get_yticklabels()]
    return dict(zip(names, zip(right, np.abs(left), strict=True), strict=True))


def notes(ax):
    return [label.get_text() for label in ax.child_axes[0].get_yticklabels()]


def test_the_scree_plot_has_both_held_out_curves(trained):
    model, linear, _ = plot.scree(trained).lines
    total = trained.held_out_linear_errors_[0]
    assert list(model.get_xdata()) == [0, 1, 2, 3] and model.get_ydata()[0] == 1
    assert model.get_ydata()[1] == pytest.approx(trained.held_out_errors_[1] / total)
    exact = 1 - PCA().fit(curved(1000)).explained_variance_ratio_.cumsum()
    np.testing.assert_allclose(linear.get_ydata()[1:], exact, atol=0.03)


@pytest.mark.parametrize(("rank", "columns"), [(1, 3), (4, 12), (14, 300)])
def test_the_suggested_k_is_the_rank(rank, columns):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(columns, rank)))[0].T
    x = rng.normal(size=(1000, rank)) @ axes + rng.normal(0, 0.02, (1000, columns))
    ax = plot.scree(NeuralPCA(max_steps=0, random_state=0).fit(x))
    assert ax.lines[-1].get_xdata()[0] == rank < ax.get_xlim()[1]
    assert legend(ax) == ["this model, which is linear PCA", f"suggested k = {rank}"]


def test_a_biplot_of_gaussian_rows_is_pcas():
    x = np.random.default_rng(0).normal(size=(10_000, 3)) @ [[3, 2, 0], [0, 1.5, -2], [0, 0, 0.3]]
    ax = plot.biplot(NeuralPCA(max_steps=0, random_state=0).fit(x), x)
    exact = PCA(2).fit(x)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), exact.transform(x), atol=1e-6)
    shares = exact.explained_variance_ratio_
    assert ax.get_xlabel() == f"component 1 ({shares[0]:.0%})"
    assert ax.get_ylabel() == f"component 2 ({shares[1]:.0%})"
    arrows = exact.components_.T * exact.explained_variance_ / x.std(axis=0)[:, None]
    for name, arrow in zip(["column_1", "column_2", "column_3"], arrows, strict=True):
        curve = curves(ax)[name]
        assert np.abs(curve @ [arrow[1], -arrow[0]]).max() < 0.1 * arrow @ arrow
        assert 2 < curve[-1] @ arrow / (arrow @ arrow) < 2.5  # the column's standard deviations


def test_a_columns_curve_bends_with_the_rows_and_the_column_grows_along_it():
    t = np.linspace(0, 1.5 * np.pi, 1500)
    x = np.c_[3 * np.cos(t), 2 * np.sin(t), t / 100] + 0.01 * NORMAL[:1500] * [1, 1, 0]
    model = NeuralPCA(max_steps=0, random_state=0).fit(x)
    curve = curves(plot.biplot(model, x, columns=[2]))["column_3"]
    distances = np.linalg.norm(curve[:, None] - model.transform(x)[:, :2], axis=2)
    assert distances.min(axis=1).max() < 0.45  # the centre is 2 from every row
    along = t[distances.argmin(axis=1)]
    assert (np.diff(along) > 0).all() and along[-1] > 0.97 * t[-1]


def test_a_biplot_is_coloured_by_any_column_and_a_category_points_at_its_rows():
    table = pd.DataFrame(curved(300), columns=list("abc"))
    table["side"] = np.where(table.a > 1, "right", "left")
    table.loc[::9, "b"] = np.nan
    model = NeuralPCA(
        2, whiten=True, categorical="auto", missing="impute", max_steps=0, random_state=0
    ).fit(table)
    z = model.transform(table)
    more = table.assign(shift=np.resize(["_day", "night", None], 300))
    for rows in (more, pl.from_pandas(more)):
        ax = plot.biplot(model, rows, color="shift")
        assert [label.strip() for label in legend(ax)] == ["_day", "night", "(missing)"]
        colours = ax.collections[0].get_facecolors()
        assert len(np.unique(colours, axis=0)) == 3 and (colours[3:] == colours[:-3]).all()
        np.testing.assert_allclose(ax.collections[0].get_offsets(), z)
    np.testing.assert_allclose(curves(ax)["side = right"][-1], z[table.a > 1].mean(axis=0))
    for side in ("side", table.side, pl.from_pandas(table)["side"]):
        assert legend(plot.biplot(model, table, color=side)) == ["left", "right"]
    assert legend(plot.biplot(model, table, color=np.resize([10, 2], 300))) == ["2", "10"]
    assert legend(plot.biplot(model, table, color=[f"c{i % 50}" for i in range(300)]))[-1] == (
        "(31 others)"
    )
    shades = plot.biplot(model, table, color="b").collections[0].get_array()
    np.testing.assert_array_equal(shades.filled(np.nan), table.b)


def test_a_far_row_is_marked_at_the_edge_and_squeezes_no_others(gaussian):
    ax = plot.biplot(gaussian, np.vstack([NORMAL[:200], [1e6, 1e6, 1e6]]))
    assert np.abs([ax.get_xlim(), ax.get_ylim()]).max() < 6
    assert ax.get_title("right") == "× 1 row beyond the axes"


def test_episodes_need_three_alarms_in_a_row_and_outlast_short_lulls(gaussian):
    x = np.zeros((200, 3))
    x[[5, 20, 21, 47, 50, 51, 52, 60, 70, 81, 197, 198, 199]] = 9
    ax = plot.monitor(gaussian, x)
    assert episodes(ax) == [(50, 70), (197, 199)]
    assert legend(ax) == ["13 alarms in 200 rows", "limit, p = 0.01", "2 episodes"]
    assert episodes(plot.monitor(gaussian, x, on_delay=2, off_delay=1))[:2] == [(20, 21), (50, 52)]
    normal, alarms, limit = plot.monitor(gaussian, NORMAL[:500] * 1.1, limit=0.05).lines
    p = gaussian.p_values(NORMAL[:500] * 1.1)
    assert limit.get_ydata()[0] == 0.05
    np.testing.assert_array_equal(alarms.get_xdata(), np.flatnonzero(p < 0.05))
    np.testing.assert_array_equal(normal.get_ydata(), p[p >= 0.05])


def test_the_chart_follows_an_index_or_a_column_of_times_in_any_order():
    table = pd.DataFrame(NORMAL, columns=list("abc"))
    model = NeuralPCA(max_steps=0, random_state=0).fit(table)
    days = pd.date_range("2024-01-01", periods=60)
    later = table[:60].assign(b=np.r_[np.zeros(40), np.full(20, 9)], a=0.0, c=0.0)
    cases = [
        (later.set_axis(days), None, "2024-02-10"),
        (later.set_axis(days).sample(frac=1, random_state=0), None, "2024-02-10"),
        (later.set_axis(days.to_period("D")), None, "2024-02-10"),
        (later.set_axis(days.tz_localize("Asia/Tokyo")), None, "2024-02-10 00:00:00+09:00"),
        (later.assign(day=days.strftime("%d/%m/%Y"))[::-1], "day", "10/02/2024"),
        (later.assign(day=days.strftime("%Y%m%d").astype(int)), "day", "20240210"),
        (pl.from_pandas(later.assign(day=days)), "day", "2024-02-10"),
        (later, days, "2024-02-10"),
    ]
    for rows, time, written in cases:
        ax = plot.monitor(model, rows, time=time)
        assert str(num2date(episodes(ax)[0][0]).date()) == "2024-02-10"
        assert ax.texts[0].get_text() == f"from {written}"
    assert episodes(plot.monitor(model, later.set_axis(range(1000, 1060)))) == [(1040, 1059)]


def test_contributions_have_the_size_and_the_direction_of_each_fault(gaussian):
    x = np.zeros((40, 3))
    x[:, 0] = np.resize([3, -3], 40)
    x[:, 2] = -5
    ax = plot.contributions(gaussian, x)
    lengths = bars(ax)
    assert list(lengths)[:2] == ["column_3", "column_1"]
    np.testing.assert_allclose(lengths["column_3"], [0, 25], rtol=0.1)
    np.testing.assert_allclose(lengths["column_1"], [4.5, 4.5], rtol=0.2)
    assert notes(ax)[0].startswith("averages -5, where ") and "above and below" in notes(ax)[1]
    for ax in (plot.contributions(gaussian, x[2]), plot.contributions(gaussian, x, rows=2)):
        assert bars(ax)["column_1"] == (pytest.approx(gaussian.contributions(x)[2, 0]), 0)


def test_an_episodes_mean_counts_only_observed_cells_and_a_category_is_named():
    table = pd.DataFrame(curved(400), columns=list("abc"))
    table["side"] = np.where(table.a > 0, "right", "left")
    model = density_only(table, categorical="auto", missing="impute")
    episode = table[table.a > 2][:20].assign(side="left", b=np.resize([-9, np.nan], 20))
    ax = plot.contributions(model, episode)
    assert sum(bars(ax)["b"]) == pytest.approx(model.contributions(episode)[::2, 1].mean())
    assert notes(ax)[0].startswith("averages -9, where")
    assert "is left, where right was expected" in notes(plot.contributions(model, episode.iloc[1]))


def test_a_fitted_row_does_not_vouch_for_itself():
    axes = np.random.default_rng(1).normal(size=(3, 60))
    x = np.random.default_rng(0).normal(size=(80, 3)) @ axes
    x += np.random.default_rng(2).normal(0, 0.1, x.shape)
    x[7, 20] += 3
    model = NeuralPCA(max_steps=0, random_state=0).fit(x)
    right, _ = bars(plot.contributions(model, x, rows=7))["column_21"]
    assert right > 3 * model.contributions(x)[7, 20]
    normal, alarms, _ = plot.monitor(model, x).lines
    assert list(alarms.get_xdata()) == [7]
    np.testing.assert_array_equal(normal.get_ydata(), np.delete(model.held_out_p_values_, 7))


def test_an_images_contributions_are_a_picture():
    model = NeuralPCA(4, max_steps=0, random_state=0).fit(blobs(300))
    image = blobs(1, seed=1)[0]
    image[0, 3] = 255
    pixels = plot.contributions(model, image).images[0].get_array()
    assert np.unravel_index(pixels.argmax(), pixels.shape) == (0, 3)
    assert not curves(plot.biplot(model, blobs(50)))


@pytest.mark.skipif(not PLANT.exists(), reason="the plant's runs are not here")
@pytest.mark.filterwarnings("ignore:The model is linear")
@pytest.mark.slow
def test_the_plants_fault_4_starts_at_row_160_in_the_reactors_cooling_water():
    model = NeuralPCA(9, standardize=True, random_state=0).fit(np.loadtxt(PLANT / "d00.dat.gz").T)
    run = np.loadtxt(PLANT / "d04_te.dat.gz")
    ax = plot.monitor(model, run)
    assert episodes(ax) == [(160, 959)] and ax.texts[0].get_text() == "from 160"
    name, (higher, lower) = next(iter(bars(plot.contributions(model, run[160:])).items()))
    assert name == "column_51" and higher > 9 and lower == 0


@pytest.mark.parametrize("columns", [3, 300])
def test_long_names_stay_text_can_be_told_apart_and_lie_within_the_figure(columns):
    rng = np.random.default_rng(0)
    names = [rf"$\bad$ temperature at heat exchanger {j}, behind its valve" for j in range(columns)]
    x = rng.normal(size=(400, 2)) @ rng.normal(size=(2, columns)) + rng.normal(size=(400, columns))
    table = pd.DataFrame(x, columns=names)
    model = NeuralPCA(2, max_steps=0, random_state=0).fit(table)
    sites = pd.Series(np.resize(names[:3], 400), name=names[0])
    biplot = plot.biplot(model, table, color=sites)
    contributions = plot.contributions(model, 3 * table)
    labels = [text for text in biplot.texts if text.get_text()]
    assert len(labels) == min(columns, 8)
    for texts in (labels, biplot.get_legend().get_texts(), contributions.get_yticklabels()):
        figure = texts[0].figure
        figure.savefig(io.BytesIO())
        boxes = [text.get_window_extent() for text in texts]
        assert len({text.get_text() for text in texts}) == len(texts)
        assert not any(box.overlaps(other) for box, other in combinations(boxes, 2))
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    plot.biplot(model, table, color=names[1]).figure.savefig(io.BytesIO())
    plot.monitor(model, table, time=names[1]).figure.savefig(io.BytesIO())


def test_each_draws_in_the_axes_given_and_opens_no_figure(gaussian):
    first, *others = Figure().subplots(2, 2).flat
    assert plot.scree(gaussian, ax=first) is first
    for function, ax in zip((plot.biplot, plot.monitor, plot.contributions), others, strict=True):
        assert function(gaussian, NORMAL[:50], ax=ax) is ax and ax.has_data()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (plot.biplot, {"color": "kind"}, "color names 'kind', which is no column"),
        (plot.biplot, {"color": [1, 2]}, "one value for each of the 50 rows"),
        (plot.biplot, {"columns": ["mass"]}, "columns names 'mass'"),
        (plot.biplot, {"components": (0, 1)}, "two numbers from 1 to 3"),
        (plot.biplot, {"components": (2, 2)}, "two numbers from 1 to 3"),
        (plot.monitor, {"time": ["soon"] * 50}, "a number or a date for every row"),
        (plot.monitor, {"limit": 1}, "limit == 1, must be < 1"),
        (plot.contributions, {"rows": [50]}, "positions among the 50"),
        (plot.contributions, {"rows": slice(60, 70)}, "none of the 50 rows"),
    ],
)
def test_a_wrong_argument_is_named_before_any_figure_opens(gaussian, function, options, message):
    with pytest.raises(ValueError, match=message):
        function(gaussian, NORMAL[:50], **options)
    assert not pyplot.get_fignums()


def test_a_wrong_model_or_table_is_refused(trained, gaussian, old_example):
    with pytest.raises(ValueError, match="not fitted yet"):
        plot.scree(NeuralPCA())
    with pytest.raises(ValueError, match=r"got Pipeline\. Pass its last step"):
        plot.biplot(make_pipeline(copy.copy(gaussian)), NORMAL)
    with pytest.raises(ValueError, match="yet now missing:\n- <i>"):
        plot.monitor(trained, pd.DataFrame(NORMAL, columns=["a", "=b", "c"]))
    with pytest.raises(ValueError, match="Call its calibrate method"):
        plot.monitor(load(old_example), NORMAL[:, :2])


@pytest.mark.parametrize(
    "function", [plot.scree, plot.biplot, plot.monitor, plot.contributions, report]
)
def test_the_example_in_a_docstring_holds(function):
    example = doctest.DocTestParser().get_doctest(function.__doc__, {}, "example", None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed


@pytest.mark.slow
def test_plots_and_the_report_need_no_tensorflow(saved, tmp_path):
    script = """
import sys, tfnpca, tfnpca.plot
model = tfnpca.load(sys.argv[1])
x = model.sample(100)
tfnpca.plot.scree(model)
for draw in (tfnpca.plot.biplot, tfnpca.plot.monitor, tfnpca.plot.contributions):
    draw(model, x)
print(tfnpca.report(model, x, "page.html"), "tensorflow" in sys.modules)
"""
    out, _ = finish(start("-c", script, saved, cwd=tmp_path, env={"MPLBACKEND": "agg"}))
    assert out == "page.html False\n"
