"""The documentation site and a page of sliders, opened from a folder in Chromium with the network refused."""

import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import pytest

import svmqp as sq
from tests.notebooks.lab import CHROMIUM_FLAGS
from tests.notebooks.support import NOTEBOOKS, find_chromium, require_modules

pytestmark = pytest.mark.servers

ROOT = Path(__file__).parents[2]
# The page's text, without code and without the formulas that were typeset.
PROSE = """() => {
  const copy = document.querySelector("article, #search-results").cloneNode(true);
  copy.querySelectorAll("pre, code, style, script, mjx-container").forEach((each) => each.remove());
  return copy.textContent;
}"""
LINKS = "all => all.map((each) => each.href || each.src).filter((each) => typeof each === 'string')"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The site that SVMQP_SITE names, or else a new one."""
    if built := os.environ.get("SVMQP_SITE"):
        return Path(built).resolve()
    require_modules("sphinx", "myst_nb", "furo", "anywidget")
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, ROOT / "docs" / "site" / "build.py", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def browser():
    chromium = find_chromium()
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture(params=[400, 1400])
def page(browser, request):
    """Any request that fails, as all but those for files do, fails the test. So does an error in a script."""
    faults = []
    with browser.new_context(viewport={"width": request.param, "height": 900}, offline=True) as context:
        context.route(re.compile("^(?!file:|data:)"), lambda route: route.abort())
        page = context.new_page()
        page.on("requestfailed", lambda failed: faults.append(failed.url))
        page.on("pageerror", lambda error: faults.append(error.message))
        yield page
    assert faults == []


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@cache
def anchors(path):
    return {"", *re.findall(r'\bid="([^"]*)"', path.read_text("utf-8", "replace"))}


def is_broken(link):
    parts = urlsplit(link)
    path = Path(url2pathname(parts.path))
    return parts.scheme == "file" and not (path.is_file() and unquote(parts.fragment) in anchors(path))


def test_every_page_is_whole(site, page):
    sources = [*(ROOT / "docs").glob("*.md"), *NOTEBOOKS]
    pages = {*site.rglob("*.html")} - {site / "sliders.html", *site.glob("_static/**/*.html")}
    assert {site / each.relative_to(ROOT).with_suffix(".html") for each in sources} <= pages
    faults = []
    for path in sorted(pages):
        page.goto(path.as_uri())
        page.evaluate("window.MathJax?.startup?.promise")
        found = [link for link in page.locator("[href], [src]").evaluate_all(LINKS) if is_broken(link)]
        found += re.findall(r".{0,20}(?:\\[a-zA-Z(\[]|\$|[_^]\{).{0,20}", page.evaluate(PROSE))
        found += page.locator("[data-mjx-error], mjx-container [mathcolor=red]").all_text_contents()
        found += [] if fits(page) else ["wider than the window"]
        faults += [(path.name, each) for each in found]
    assert faults == []


def test_the_gallery_has_a_picture_and_a_dual_for_each_model(site, page):
    page.goto((site / "docs" / "gallery.html").as_uri())
    entries = page.locator("section:has(> h3)")
    count = (ROOT / "docs" / "gallery.md").read_text("utf-8").count("\n### ")
    expect(entries.filter(has=page.locator("img")).filter(has=page.locator("mjx-container"))).to_have_count(
        count, timeout=60_000
    )


def test_search(site, page):
    page.goto((site / "index.html").as_uri())
    if (menu := page.locator("label.nav-overlay-icon")).is_visible():
        menu.click()
    page.locator("input.sidebar-search").fill("representer")
    page.keyboard.press("Enter")
    page.locator("#search-results").get_by_role("link", name="The representer theorem").first.click()
    expect(page.locator("h1")).to_contain_text("The representer theorem")


def test_the_front_page_has_sliders(site, page):
    page.goto((site / "index.html").as_uri())
    frame = page.frame_locator("iframe.sliders")
    before = frame.locator("#primal").text_content()
    frame.get_by_role("slider", name="gamma").press("End")
    expect(frame.locator("#primal")).not_to_have_text(before)
    page.locator("iframe.sliders").scroll_into_view_if_needed()
    expect(frame.locator("#caption")).to_be_in_viewport(ratio=0.99)


def test_sliders_follow_the_mouse_and_the_keyboard(page, tmp_path):
    label = "</script><b>$x_1$ &amp;"

    def state(C, **named):
        X = [[0, 0], [4, 0]] if named[label] == label else [[0, 0], [0, 0]]
        return sq.hard_margin(X, ["a", label]) if C == "hard" else sq.soft_margin(X, ["a", label], C=C)

    path = sq.plot.sliders(state, tmp_path / "page.html", C=[0.01, 0.12, "hard"], **{label: [label, "equal"]})
    page.goto(path.as_uri())
    cost, rows = page.get_by_role("slider").all()
    expect(page.locator("label").last).to_have_text(label + label)

    def shows(alpha):
        """Two rows 4 apart have α = min(C, 1/8), and the dual 2α − 8α²."""
        for side in ("#primal", "#dual"):
            assert float(page.locator(side).text_content()) == pytest.approx(2 * alpha - 8 * alpha**2)
        expect(page.locator("#caption")).to_contain_text(re.compile(f"^α of .* the largest is {alpha}.$"))
        assert page.locator("#picture").evaluate("image => image.decode().then(() => image.naturalWidth)")
        return page.locator("#picture").get_attribute("src")

    first = shows(0.12)
    cost.click(position={"x": 3, "y": 14})
    assert shows(0.01) != first
    cost.press("ArrowRight")
    assert shows(0.12) == first
    box = cost.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 14)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"], box["y"] + 14, steps=4)
    page.mouse.up()
    shows(0.125)
    rows.press("End")
    expect(page.locator("#message")).to_contain_text("separa")
    expect(page.locator("#picture")).to_be_hidden()
    expect(page.locator("#primal")).to_have_text("–")
    assert fits(page)
