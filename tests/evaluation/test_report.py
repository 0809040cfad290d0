"""The page says only what is true. Its figures are computed again here, with pandas."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import ROOT, autoregressive, blobs, curved
from pages import Page
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from tfnpca import NeuralPCA, report
from tfnpca.__main__ import main

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid", "ignore:No cell of these", "ignore:The model is linear"
)
PENGUINS = ROOT.parent / "shared" / "data" / "penguins_raw.csv"
NUMBER = r"([-+]?\d[\d,]*(?:\.\d+)?)"
GROUPS = "What sets the groups apart"
ANOMALIES = "The least likely rows"
CHART = "The control chart"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_says(text, template, *values):
    """`text` has the template, and each `#` in it is its value, rounded to the digits shown."""
    match = re.search(re.escape(template).replace(r"\#", NUMBER), text)
    assert match, f"{template!r} is not in {text!r}"
    for shown, value in zip(match.groups(), values, strict=True):
        half_digit = 0.5 * 10.0 ** -len(shown.partition(".")[2])
        assert abs(float(shown.replace(",", "")) - value) <= half_digit * 1.001, (match[0], value)
    return text.replace(match[0], "", 1)


def page_of(tmp_path, table, *flags):
    table.to_csv("t.csv", index=False)
    assert main(["report", "t.csv", "--steps=0", *flags]) == 0
    return Page(tmp_path / "reports" / "t.html")


def birds(count=240):
    """Three kinds of bird, as in the penguins: with missing values, names and other columns."""
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=count)
    centres = np.array([[39, 18, 3700], [49, 19, 3750], [47, 14, 5100]])
    x = centres[kind] + rng.normal(0, [1.5, 0.7, 200], (count, 3))
    table = pd.DataFrame(x.round(1), columns=["Bill (mm)", "Depth (mm)", "Mass (g)"])
    table = table.mask(rng.random(x.shape) < 0.03)
    table.iloc[3] = np.nan
    return table.assign(
        **{"Individual ID": [f"N{i // 2}A" for i in range(count)]},
        Sex=rng.choice(["F", "M", None], count),
        Species=np.array(["Adelie", "Chinstrap", "Gentoo"])[kind],
    )


@pytest.mark.parametrize("name", ["birds", "penguins_raw"])
@pytest.mark.slow
def test_a_file_shows_its_species_and_every_figure_follows_from_it(name, tmp_path):
    path = PENGUINS if name == "penguins_raw" else tmp_path / "birds.csv"
    steps = None if name == "penguins_raw" else 100
    if name == "birds":
        birds().to_csv(path, index=False)
    elif not path.exists():
        pytest.skip("the penguins are not here")
    flags = [f"--steps={steps}"] if steps else []
    assert main(["report", str(path), *flags]) == 0
    page = Page(tmp_path / "reports" / f"{name}.html")
    file = pd.read_csv(path, float_precision="round_trip")
    x = file.select_dtypes(float)
    placed = x.notna().any(axis=1)
    model = NeuralPCA(2, standardize=True, missing="impute", max_steps=steps, random_state=0).fit(x)

    points = np.c_[page.map["x"], page.map["y"]]
    assert page.map["colourings"][0]["name"] == "Species"
    assert page.colours("Species") == list(file.Species[placed])
    assert page.colours("Sex") == list(file.Sex[placed].fillna("(missing)"))
    assert cross_val_score(KNeighborsClassifier(), points, file.Species[placed]).mean() > 0.93
    names = file["Individual ID"] + [f" (row {i + 1})" for i in file.index]
    assert page.map["names"] == list(names[placed])
    codes = pd.DataFrame(model.transform(x)[placed], x.index[placed])
    np.testing.assert_allclose(codes.corrwith(pd.DataFrame(points, codes.index)), [1, -1], 1e-5)

    # Each check takes its sentence out of the text, in which no other figure may then be left.
    total = model.held_out_linear_errors_[0]
    unexplained = {k: 100 * error / total for k, error in model.held_out_errors_.items()}
    linear = 100 * model.held_out_linear_errors_[2] / total
    text = assert_says(page.text["Summary"], "about # rows. The model reads # columns", *x.shape)
    text = assert_says(text, "Missing cells: # of #.", x.isna().sum(axis=None), x.size)
    text = assert_says(text, "With # components it leaves #%", 2, unexplained[2])
    if model.n_steps_:
        change = 100 * (unexplained[2] / linear - 1)
        sentence = f"Linear PCA leaves #%. That is #% {'less' if change < 0 else 'more'} error"
        text = assert_says(text, sentence, linear, abs(change))
    text += page.text["The map"].replace("count from 1,", "")
    text = assert_says(text, "The # rows in the first two", placed.sum())
    text = assert_says(text, "Not shown: # row", (~placed).sum())
    p = model.held_out_p_values_
    text += page.text[ANOMALIES].replace("count from 1,", "")
    text = assert_says(text, "of # means that # normal row in #", 0.01, 1, 100)
    text = assert_says(text, "Below it: # of # rows", np.sum(p < 0.01), len(x))
    text += page.text["How many components you need"]
    k = 1 + np.argmax(
        -np.diff([unexplained[k] for k in range(1, x.shape[1] + 1)]) < 100 / x.shape[1]
    )
    text = assert_says(text, "suggests # component", k)
    text = assert_says(text, "with #% of the variation left", unexplained[k])
    text = assert_says(text, "less than 1/# of the whole", x.shape[1])
    assert not re.search(r"\d", text + page.text[GROUPS] + page.text["Samples"])
    assert_says(page.text["Notes on the data"], "Left # missing", x.isna().sum(axis=None))
    assert CHART not in page.text

    assert [row[0] for row in page.rows(GROUPS)] == sorted(set(file.Species))
    for species, count, differences in page.rows(GROUPS):
        inside = file.Species == species
        assert int(count) == inside.sum()
        for difference in differences.splitlines():
            column = difference.partition(" is ")[0]
            means = x[column][inside].mean(), x[column][~inside].mean()
            assert_says(
                difference, f"{'high' if means[0] > means[1] else 'low'}: #, against #", *means
            )

    for component, *cells in page.rows("What the components mean"):
        for line in "\n".join(cells).replace("–", "").split("\n"):
            if column := line.rpartition(": ")[0]:
                assert_says(line, ": #", x[column].corr(codes[int(component) - 1]))

    lowest = pd.Series(p)[placed].sort_values().index
    assert len(page.rows(ANOMALIES)) == 10
    for i, (row, species, p_value, why) in zip(lowest, page.rows(ANOMALIES), strict=False):
        assert (row, species) == (names[i], file.Species[i])
        assert float(p_value.lstrip("<")) == pytest.approx(max(p[i], 1e-4), rel=0.05)
        for column, shown in re.findall(r"(.+) is (.+), where", why):
            assert_says(shown, "#", x[column][i])
            expected = float(re.search(rf"{re.escape(column)} is \S+ where (\S+)", why)[1])
            assert x[column].min() < expected < x[column].max()

    real = np.linspace(0, len(x), 4, endpoint=False).astype(int)
    for column, *cells in page.rows("Samples"):
        for cell, value in zip(cells, x[column][real], strict=False):
            if np.isnan(value):
                assert cell == "(missing)"
            else:
                assert assert_says(cell, "#", value) == ""
        assert all(x[column].min() <= float(cell) <= x[column].max() for cell in cells[4:])


def test_a_categorys_share_counts_observed_cells_and_no_imputed_ones(tmp_path):
    table = pd.DataFrame(curved(300), columns=list("abc"))
    table["group"] = np.where(table.a > 0, "right", "left")
    table["grade"] = pd.Series(np.where(table.a > 1, "A", "B")).mask(table.index % 3 == 0)
    table["remark"] = np.where((table.a < 0) & (table.index % 4 == 0), "odd", "")
    flags = "--categorical=grade,remark", "--label-column=group", "--drop-columns=a,c"
    differences = page_of(tmp_path, table, *flags).rows(GROUPS)[0][2]
    left = table[table.group == "left"]
    right = table[table.group == "right"]
    grade = re.search(r"grade = (\w)", differences)[1]
    counts = [((side.grade == grade).sum(), side.grade.count()) for side in (left, right)]
    figures = [value for count, known in counts for value in (count, known, 100 * count / known)]
    assert_says(
        differences,
        f"{grade} in # of # known cells (#%), against # of # known cells (#%)",
        *figures,
    )
    remark = re.search(r"remark = (\S+)", differences)[1]
    count = (left.remark == remark.replace("(blank)", "")).sum()
    assert_says(
        differences,
        f"{remark} in # of # known cells (#%)",
        count,
        len(left),
        100 * count / len(left),
    )


@pytest.mark.slow
def test_cells_that_the_reader_imputed_are_not_counted_either(tmp_path):
    table = pd.DataFrame(curved(200), columns=list("abc"))
    table["side"] = np.where(table.a > 0, "right", "left")
    table.loc[::2, "a"] = np.nan
    page = page_of(tmp_path, table, "--missing=mean")
    assert_says(page.rows(GROUPS)[0][2], "a is low: #, against #", *table.groupby("side").a.mean())
    assert_says(page.text["Summary"], "Missing cells: # of #", 100, 600)

    matrix = scipy.sparse.random(50, 40, 0.2, format="csr", random_state=0)
    matrix.data[:7] = np.nan
    scipy.sparse.save_npz("s.npz", matrix)
    assert main(["report", "s.npz", "--steps=0", "--missing=mean", "--output=s.html"]) == 0
    assert_says(Page(tmp_path / "s.html").text["Summary"], "Missing cells: # of #", 7, 2000)


@pytest.mark.parametrize(("level", "spread"), [(120.4, 0.02), (2e6, 3), (0, 1e-12), (5e12, 1e10)])
@pytest.mark.slow
def test_digits_follow_a_columns_spread(level, spread, tmp_path):
    fitted, new = level + spread * np.random.default_rng(0).normal(size=(2, 500, 2))
    new[17, 1] = level + 8 * spread
    page = Page(report(NeuralPCA(max_steps=0, random_state=0).fit(fitted), new, "r.html"))
    row, _, why = page.rows(ANOMALIES)[0]
    shown = re.fullmatch(r"column_2 is (\S+), where (\S+) was expected", why).groups()
    actual, expected = (float(text.replace(",", "")) for text in shown)
    assert row == "18" and all(len(text) <= 11 for text in shown)
    assert abs(actual - new[17, 1]) < 0.06 * spread and abs(expected - level) < 0.3 * spread


@pytest.mark.parametrize("are_fitted", [False, True])
def test_the_page_of_images_promises_no_rate_and_shows_the_least_likely(are_fitted):
    fitted = blobs(100, side=12)
    model = NeuralPCA(4, max_steps=0, random_state=0).fit(fitted)
    x = fitted if are_fitted else np.r_[blobs(60, side=12, seed=1), 255 - fitted[:40]]
    page = Page(report(model, x, "r.html"))
    text = page.text["The least likely images"]
    assert_says(text, "Below it: # of # images", np.sum(model.p_values(x) < 0.01), 100)
    assert_says(text, "first: #, #, #", *1 + np.argsort(model.score_samples(x))[:3])
    assert "at most" not in text and "ranked among" not in text
    assert "decoded from the two components" in page.text["The map"] and "Samples" in page.text


def test_new_rows_in_time_get_a_control_chart_with_their_episodes(trained):
    hours = pd.date_range("2024-05-01", periods=300, freq="h")
    table = pd.DataFrame(curved(300, 3), hours, trained.feature_names_in_)
    table.iloc[100:130, 1] -= 3
    page = Page(report(trained, table, "r.html"))
    ((first, last, rows, alarms, why),) = page.rows(CHART)
    assert first == "2024-05-05 04:00:00" and "1 episode." in page.text[CHART]
    episode = table[first:last]
    assert 30 <= int(rows) == len(episode) <= 40
    assert int(alarms) == np.sum(trained.p_values(episode) < 0.01)
    assert_says(why, "=b averages #,", episode["=b"].mean())
    assert CHART not in Page(report(trained, table.sample(frac=1, random_state=0), "r.html")).text


@pytest.mark.slow
def test_a_files_order_in_time_shows_in_its_dates_its_index_or_its_drift(tmp_path):
    table = pd.DataFrame(curved(200), columns=list("abc"))
    days = pd.date_range("2024-01-01", periods=200, name="day")
    dated = table.assign(day=days.strftime("%d.%m.%Y"))
    assert "in the order of day" in page_of(tmp_path, dated).text[CHART]
    assert CHART not in page_of(tmp_path, dated.sample(frac=1, random_state=0)).text
    drifting = pd.DataFrame(autoregressive(400, 0.9)).add_prefix("s")
    assert "drift" in page_of(tmp_path, drifting).text[CHART]
    table.set_axis(days).to_parquet("p.parquet")
    assert main(["report", "p.parquet", "--steps=0"]) == 0
    page = Page(tmp_path / "reports" / "p.html")
    assert "in the order of day" in page.text[CHART]
    assert page.map["names"][1].startswith("2024-01-02")


def test_labels_and_an_index_colour_and_name_the_rows_and_stay_text(trained):
    table = pd.DataFrame(curved(200, 9), columns=trained.feature_names_in_)
    table.iloc[41] = [0, 3, 0]
    labels = pd.Series(np.where(table.a > 0, "<b>right", "left"), name="side")
    page = Page(report(trained, table, "r.html", labels=labels, title="<u>"))
    assert page.colours("side") == list(labels) and not page.tags & {"b", "i", "u"}
    assert page.rows(ANOMALIES)[0][0] == "42" and "=b is 3, where" in page.rows(ANOMALIES)[0][3]

    table["tags"] = [["new"], ["old", "used"]] * 100
    table.index = [f"<lot> {i}" for i in range(200)]
    page = Page(report(trained, table, "r.html", labels="a"))
    assert page.rows(ANOMALIES)[0][0] == "<lot> 41" and "coloured by a." in page.text["The map"]
    assert page.colours("tags")[:2] == ["['new']", "['old', 'used']"]
    for band, value in zip(page.colours("a"), table.a, strict=True):
        low, high = map(float, band.split(" to "))
        assert low - 0.05 <= value <= high + 0.05
    with pytest.raises(ValueError, match="'i', which is no column"):
        report(trained, table, "r.html", labels="i")


@pytest.mark.slow
def test_the_page_for_half_a_million_rows_is_small_and_speaks_of_them_all(tmp_path):
    count = 500_000
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(count, 4)), columns=list("abcd"))
    model = NeuralPCA(2, max_steps=0, random_state=0).fit(table[:5000])
    table.index = pd.date_range("2020-01-01", periods=count, freq="min")
    table["line"] = pd.Categorical(np.where(table.a > 0, "right", "left"))
    table.iloc[432_100, 2] = 40
    path = report(model, table, "r.html")
    page = Page(path)
    assert path.stat().st_size < 10e6 and CHART in page.text
    assert page.rows(ANOMALIES)[0][0] == str(table.index[432_100]) in page.map["names"]
    assert_says(page.text["The map"], "A sample of # of the # rows", len(page.map["x"]), count)
    assert_says(page.rows(GROUPS)[0][1], "#", np.sum(table.a <= 0))


@pytest.mark.parametrize(
    "columns", [{"a": np.sin(np.arange(30))}, {"a": [1.5] * 30, "b": [2] * 30}, {"a": [1, 2, 4.5]}]
)
@pytest.mark.slow
def test_one_column_constant_ones_and_three_rows_get_a_page(columns, tmp_path):
    text = page_of(tmp_path, pd.DataFrame(columns)).text["Summary"]
    assert_says(text, "about # rows. The model reads # column", len(columns["a"]), len(columns))


def test_the_command_refuses_before_it_fits(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("a,b\n1.5,2\n2,5\n")
    for flags, message in [
        (["absent.csv"], "no file or folder at absent.csv"),
        (["t.csv", "--output=t.csv"], "must be a file ending in .html"),
        (["t.csv"], "at least 3 rows, got 2"),
    ]:
        assert main(["report", *flags]) == 1 and message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
