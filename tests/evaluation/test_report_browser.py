"""The page in a real, headless browser that has no network."""

import io
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import curved
from PIL import Image, ImageColor
from playwright.sync_api import sync_playwright

from tfnpca import NeuralPCA, report

NAMES = ("chromium", "chromium-browser", "google-chrome")
BROWSER = os.environ.get("TFNPCA_BROWSER") or next(filter(None, map(shutil.which, NAMES)), None)
MARKUP = "</script><b>"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not BROWSER, reason="no Chromium: install it, or set TFNPCA_BROWSER"),
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Its row `<img src=x>` stands alone, at the top of the map."""
    table = pd.DataFrame(curved(200), [f"lot {i}" for i in range(200)], ["a", MARKUP, "c"])
    model = NeuralPCA(2, max_steps=0, random_state=0).fit(table)
    table.loc["<img src=x>"] = model.inverse_transform([[-2, 4]])[0]
    table["side"] = np.where(table.a > 0, "right", "left")
    table["<!--<script>"] = np.resize(["day", "night", MARKUP], 201)
    return report(model, table, tmp_path_factory.mktemp("page") / "report.html", title=MARKUP)


def centre_of_top_dot(page, colour):
    """Where the highest dot of that colour is on the screen, as a reader would see it."""
    plot = page.locator(".plot")
    pixels = np.array(Image.open(io.BytesIO(plot.screenshot())).convert("RGB"))
    places = np.argwhere((pixels == ImageColor.getrgb(colour)).all(axis=2))
    down, across = places[places[:, 0] < places[0, 0] + 6].mean(axis=0)
    box = plot.bounding_box()
    return box["x"] + across, box["y"] + down


def key_of(page):
    entries = page.locator(".key li").all()
    read = "entry => getComputedStyle(entry, '::before').backgroundColor"
    return {entry.inner_text(): entry.evaluate(read) for entry in entries}


@pytest.mark.parametrize("width", [1200, 700])
def test_the_map_names_a_row_and_changes_colour_with_no_network_and_no_error(browser, path, width):
    page = browser.new_page(offline=True, viewport={"width": width, "height": 1200})
    complaints = []
    requests = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    tip = page.get_by_role("tooltip")
    choice = page.get_by_label("Colour by")
    assert choice.input_value() == "side" and not tip.is_visible()

    place = centre_of_top_dot(page, key_of(page)["left"])
    page.mouse.move(*place)
    assert tip.inner_text().splitlines() == ["<img src=x>", "side: left"]
    page.mouse.move(0, 0)
    assert not tip.is_visible()

    choice.select_option("<!--<script>")
    key = key_of(page)
    assert set(key) == {"day", "night", MARKUP}
    assert centre_of_top_dot(page, key[MARKUP]) == pytest.approx(place, abs=1)
    assert centre_of_top_dot(page, key["night"])[1] > place[1] + 20
    page.mouse.move(*place)
    assert tip.inner_text().splitlines() == ["<img src=x>", f"<!--<script>: {MARKUP}"]

    choice.select_option(MARKUP)
    assert all(" to " in band for band in key_of(page))
    assert page.get_by_role("heading", level=1).inner_text() == MARKUP
    assert page.get_by_role("cell", name=f"{MARKUP} is").count() and not page.locator("b").count()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert not complaints
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def test_without_scripts_the_map_is_a_picture(browser, path):
    page = browser.new_page(offline=True, java_script_enabled=False)
    page.goto(path.as_uri())
    assert page.get_by_alt_text("The map, without its controls.").is_visible()
    assert not page.get_by_label("Colour by").is_visible()
