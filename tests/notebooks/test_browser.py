"""The playground and the formulas, in a real JupyterLab in Chromium."""

import json
import re
from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import svmqp as sq
from svmqp import kernels, losses, penalties
from tests.language import gallery
from tests.notebooks.lab import (
    CHROMIUM_FLAGS,
    PANEL,
    PATIENCE,
    command,
    jupyterlab,
    notebook_page,
    restart_kernel,
    run_first_cell,
    run_python,
    second_tab,
)
from tests.notebooks.support import NOTEBOOKS, find_chromium, require_modules

pytestmark = pytest.mark.servers

PLAYGROUND = """
from svmqp.widgets import Playground

live = Playground([[-2, -2], [-2, 2], [-1, 0], [1, 0], [2, -2], [2, 2]], [-1, -1, -1, 1, 1, 1], C=10)
live
"""
LABELS = ["<i>50% & $5_a^b", r"\bad{#~} $"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def page(folder):
    """One server, page and kernel for all the tests. Below the playground is the first notebook."""
    require_modules("jupyterlab", "anywidget")
    chromium = find_chromium()
    from playwright.sync_api import sync_playwright

    lesson = json.loads(NOTEBOOKS[0].read_text(encoding="utf-8"))["cells"]
    lesson = [{name: value for name, value in cell.items() if name != "id"} for cell in lesson]
    write_notebook(folder / "playground.ipynb", [code_cell(PLAYGROUND), *lesson])
    with jupyterlab(folder) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        with notebook_page(browser, *server, "playground.ipynb") as page:
            yield page
        browser.close()


def write_notebook(path, cells):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    path.write_text(json.dumps({"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 4}))


def code_cell(source="", outputs=()):
    return {
        "cell_type": "code",
        "source": source,
        "metadata": {},
        "execution_count": None,
        "outputs": outputs,
    }


def expect(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=1000 * PATIENCE / 3)
    return expect(locator)


class Screen:
    """The playground as a user sees it. The data's coordinates are read off the screen."""

    def __init__(self, page):
        self.page, self.points = page, page.locator(".svmqp-playground .point")
        self.points.first.wait_for()
        page.locator(".svmqp-playground").evaluate("root => root.scrollIntoView()")
        first, last = self.pixels()[[0, -1]]  # at (−2, −2) and (2, 2)
        self.origin, self.unit = (first + last) / 2, (last - first) / 4

    def pixels(self):
        return np.array(
            self.points.evaluate_all("all => all.map(p => p.getScreenCTM()).map(m => [m.e, m.f])")
        )

    def at(self, *position):
        return (self.origin + self.unit * position).tolist()

    def data(self):
        labels = self.points.evaluate_all("all => all.map(p => Number(p.dataset.label))")
        return (self.pixels() - self.origin) / self.unit, labels

    def drag(self, start, end):
        self.page.mouse.move(*self.at(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.at(*end), steps=12)
        self.page.mouse.up()

    def swipe(self, start, end):
        session = self.page.context.new_cdp_session(self.page)
        for step, (x, y) in enumerate(np.linspace(self.at(*start), self.at(*end), 6).tolist()):
            touch = {"type": "touchMove" if step else "touchStart", "touchPoints": [{"x": x, "y": y}]}
            session.send("Input.dispatchTouchEvent", touch)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        session.detach()

    def button(self, name):
        return self.page.locator(".svmqp-playground").get_by_role("button", name=name)

    def shows(self, objective):
        for name in ("primal", "dual"):
            shown = f"document.querySelector('[data-fact={name}]').textContent"
            self.page.wait_for_function(f"value => Math.abs({shown} / value - 1) < 1e-4", arg=objective)

    def agrees_with_libsvm(self, **options):
        X, y = self.data()
        reference = SVC(tol=1e-9, **options).fit(X, y)
        beta = reference.dual_coef_[0]
        products = reference.decision_function(X[reference.support_]) - reference.intercept_
        self.shows(np.abs(beta).sum() - beta @ products / 2)


@pytest.fixture
def screen(page):
    page.set_viewport_size({"width": 1400, "height": 1100})
    page.evaluate("globalThis.svmqpPlaygrounds?.clear()")  # forget the last test's points
    run_first_cell(page)
    screen = Screen(page)
    screen.shows(1 / 2)
    yield screen
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)


def test_the_playground(page, screen):
    # The closest points become (−1, 0) and (0, 0), so w = (2, 0) and the boundary is x₁ = −1/2.
    screen.drag((1, 0), (0, 0))
    assert screen.data()[0][3] == pytest.approx([0, 0], abs=1e-4)
    screen.shows(2)
    expect(page.locator(".point[data-role=free]")).to_have_count(2)
    line = page.locator(".levels .boundary").evaluate("p => { const b = p.getBBox(); return [b.x, b.width] }")
    assert line == pytest.approx([(2.6 - 0.5) / 5.2, 0], abs=1e-4)  # in shares of the view, which is ±2.6

    screen.points.nth(3).focus()
    page.keyboard.press("Shift+ArrowRight")
    assert screen.data()[0][3, 0] > 0.2
    screen.agrees_with_libsvm(kernel="linear", C=10)

    page.locator(".plane").press("Enter")
    expect(screen.points).to_have_count(7)
    screen.agrees_with_libsvm(kernel="linear", C=10)
    page.keyboard.press("Delete")
    expect(screen.points).to_have_count(6)

    page.get_by_role("button", name="Add ▲").tap()
    page.touchscreen.tap(*screen.at(-1.7, 0))
    expect(screen.points).to_have_count(7)
    page.get_by_role("slider", name="C").fill("0")
    screen.agrees_with_libsvm(kernel="linear", C=1)

    page.locator("[name=hard]").select_option("true")
    expect(page.locator(".message")).to_contain_text("Not separable")
    expect(page.locator(".shared")).to_be_visible()
    page.locator("[name=kernel]").select_option("rbf")
    screen.agrees_with_libsvm(kernel="rbf", gamma=1, C=1e9)

    screen.points.nth(0).focus()
    page.keyboard.press("l")
    page.get_by_role("button", name="Remove").tap()
    page.touchscreen.tap(*screen.at(2, 2))
    assert screen.data()[1] == [1, -1, -1, 1, 1, 1]
    screen.agrees_with_libsvm(kernel="rbf", gamma=1, C=1e9)


def test_clicks_do_what_the_tool_says(page, screen):
    screen.button("Remove").click()
    screen.drag((1, 0), (0, 0))
    screen.shows(2)
    page.mouse.click(*screen.at(0, 1))
    expect(screen.points).to_have_count(6)

    screen.button("Add ▲").click()
    x, y = screen.at(0, 0)
    page.mouse.click(x + 2, y)
    expect(screen.points).to_have_count(6)
    page.mouse.click(x + 13, y)
    assert screen.pixels()[6] == pytest.approx([x + 13, y], abs=0.01)

    screen.button("Relabel").click()
    page.mouse.click(x + 4, y)  # within reach of both, and nearer to the one underneath
    assert screen.data()[1] == [-1, -1, -1, -1, 1, 1, 1]


def test_undo(page, screen):
    expect(screen.button("Undo")).to_be_disabled()
    screen.drag((1, 0), (0, 0))
    screen.drag((-2, 1), (-2, -1))  # adds a point, and moves it
    screen.button("Clear").click()
    expect(screen.points).to_have_count(0)
    screen.button("Undo").click()
    assert screen.data()[0][6] == pytest.approx([-2, -1], abs=1e-4)
    page.keyboard.press("Control+z")
    expect(screen.points).to_have_count(6)
    screen.shows(2)
    page.keyboard.press("Control+z")
    screen.shows(1 / 2)
    expect(screen.button("Undo")).to_be_disabled()
    page.keyboard.press("Control+Shift+z")
    screen.shows(2)

    # Points on another scale fill the view. Undoing that brings the view back too.
    before = screen.pixels()
    run_python(page, "live.points = [[-0.01, -0.01, -1], [0.01, 0.01, 1]]")
    screen.shows(20 - 0.04)  # both α are C = 10, so w = (0.2, 0.2)
    assert screen.pixels() == pytest.approx(before[[0, -1]], abs=0.01)
    screen.button("Undo").click()
    screen.shows(2)
    assert screen.pixels() == pytest.approx(before, abs=0.01)


def test_undo_after_a_click_on_the_numbers_and_redo_by_mouse(page, screen):
    screen.drag((1, 0), (0, 0))
    screen.shows(2)
    page.locator("[data-fact=primal]").click()
    page.keyboard.press("Control+z")
    screen.shows(1 / 2)
    screen.button("Redo").click()
    screen.shows(2)
    expect(screen.button("Redo")).to_be_disabled()


def test_running_the_cell_again_can_be_undone(page, screen):
    screen.drag((1, 0), (0, 0))
    screen.shows(2)
    page.keyboard.press("Shift+Enter")
    expect(page.locator("[data-fact=primal]")).to_have_text("0.5")
    expect(screen.button("Undo")).to_be_enabled()
    expect(page.locator(".message")).to_contain_text("Undo brings back")
    screen.button("Undo").click()
    screen.shows(2)
    expect(page.locator(".message")).to_be_empty()


def test_a_notebook_that_is_reopened_without_its_kernel_shows_a_picture(page, screen, folder):
    saved = page.evaluate(f"{PANEL}.content.widgets[0].model.toJSON().outputs")
    write_notebook(folder / "saved.ipynb", [code_cell(PLAYGROUND, saved)])
    with second_tab(page, "saved.ipynb") as tab:
        expect(tab.locator(".jp-OutputArea img")).to_be_visible()
        expect(tab.get_by_text("run this cell in JupyterLab.")).to_be_visible()
    expect(page.locator(".svmqp-still")).to_be_hidden()  # under the live playground


def test_touch(page, screen):
    screen.button("Remove").tap()
    screen.swipe((1, 0), (0, 0))
    screen.shows(2)
    screen.swipe((2, 2), (2.05, 2))  # a finger slips a little as it taps
    expect(screen.points).to_have_count(5)
    screen.button("Add ●").tap()
    screen.swipe((-2, 1), (-0.5, 0))
    screen.shows(8)
    screen.button("Undo").tap()
    screen.shows(2)


def test_jupyterlab_keeps_its_chords_and_gets_no_plain_key(page, screen):
    cells = page.locator(".jp-Notebook .jp-Cell").count()
    page.mouse.click(*screen.at(1, 0))
    for key in ("x", "b", "Control+l"):
        page.keyboard.press(key)
    assert screen.data()[1] == [-1, -1, -1, 1, 1, 1]
    assert page.locator(".jp-Notebook .jp-Cell").count() == cells
    page.locator("[name=C]").press("ArrowUp")
    expect(page.locator("[data-option=C] output")).to_have_text("11.2")

    assert page.evaluate(f"{PANEL}.context.model.dirty")
    page.locator(".plane").press("Control+s")
    page.wait_for_function(f"!{PANEL}.context.model.dirty")
    page.locator(".plane").press("Shift+Enter")
    expect(page.locator("[data-option=C] output")).to_have_text("10")  # the cell ran again
    expect(screen.points).to_have_count(6)


def test_a_small_window_shows_the_numbers_with_the_plane(page, screen):
    page.set_viewport_size({"width": 800, "height": 600})
    page.locator("[name=kernel]").select_option("rbf")
    screen.button("Clear").evaluate("button => button.scrollIntoView({block: 'start'})")
    for part in (".tools", ".plane", "dl", ".bars", ".key", ".options"):
        expect(page.locator(f".svmqp-playground {part}")).to_be_in_viewport(ratio=0.99)


def test_the_chosen_tool_stands_out_in_the_dark(page, screen):
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", "JupyterLab Dark")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)

    def colour(locator):
        return np.array(re.findall(r"\d+", locator.evaluate("e => getComputedStyle(e).backgroundColor")), int)

    behind = colour(page.locator(".jp-Notebook"))
    chosen, other = (np.abs(colour(screen.button(name)) - behind).sum() for name in ("Add ●", "Add ▲"))
    assert chosen > other + 150


def test_a_restart_is_noticed_and_run_all_reveals_no_solution(page, screen):
    restart_kernel(page)
    screen.drag((1, 0), (0, 0))
    expect(page.locator(".message")).to_contain_text("Not connected")
    expect(page.locator("[data-fact=primal]")).to_be_hidden()
    assert page.locator(".levels .boundary").get_attribute("d") == ""

    command(page, "notebook:run-all-cells")
    Screen(page).shows(1 / 2)
    solutions = page.locator(".jp-MarkdownCell details")
    expect(solutions).to_have_count(3)
    expect(page.locator(".jp-CodeCell").last).to_contain_text("Not correct")
    expect(solutions.locator("pre:visible")).to_have_count(0)
    solutions.first.locator("summary").click()
    expect(solutions.locator("pre:visible")).to_contain_text("assert")


def displays():
    """One of each kind of thing that typesets itself."""
    X, y = sq.datasets.blobs(6)
    for kernel, intercept in product([kernels.Linear(), kernels.RBF(1e-5)], [True, False]):
        options = {"kernel": kernel, "intercept": intercept}
        yield sq.derivation(sq.hard_margin(X, y, **options))
        yield sq.derivation(sq.soft_margin(X, y, class_weight={1: 2}, **options))
        yield sq.derivation(sq.slack_budget(X, y, budget=1, **options))
        yield sq.derivation(sq.representer(sq.soft_margin(X, y, **options)))
    every_loss = [getattr(losses, name)() for name in losses.__all__ if name not in ("Custom", "Loss")]
    for loss, penalty in product(every_loss, [penalties.Ridge(), penalties.Lasso(), penalties.ElasticNet()]):
        problem = sq.Problem(X, y, loss=loss, penalty=penalty, C=2e-7)
        yield from (problem, sq.dual(problem))
    yield sq.soft_margin(X, y, kernel=2 * kernels.Laplacian() + kernels.Polynomial(2) * kernels.Linear())
    yield sq.exact(sq.solve(sq.soft_margin(X, y, C=1e-5, kernel=kernels.Polynomial(2))))
    weights = {"sample_weight": 1 + np.arange(len(y))}
    for problem in (
        sq.nu_margin(X, y),
        sq.nu_regression(X, X[:, 0], **weights),
        sq.one_class(X),
        sq.Problem(X, y, loss=losses.Huber(), penalty=penalties.ElasticNet(), **weights),
        sq.soft_margin(X, y).subject_to(far_off=lambda v: cp.abs(v.f(X + 1)) <= 9),
    ):
        yield from (problem, sq.dual(problem), sq.derivation(problem))
    for entry in (gallery.svr, gallery.privileged, gallery.weston_watkins, gallery.multiple_kernels):
        _, objective, constraints = entry(sq.Function, gallery.RBF)
        formulation = sq.minimize(objective, **constraints)
        yield from (formulation, sq.representer(formulation))
        yield sq.derivation(formulation if entry in gallery.QUADRATIC else sq.representer(formulation))
    hostile = sq.soft_margin(pd.DataFrame(X, columns=LABELS), np.where(y > 0, *LABELS))
    yield from (hostile.subject_to(no_sign=lambda v: v.w >= 0), sq.solve(hostile))


def test_every_formula_is_typeset(page, folder):
    from IPython.core.formatters import DisplayFormatter

    bundles = [DisplayFormatter().format(each)[0] for each in displays()]
    cells = [
        code_cell(outputs=[{"output_type": "display_data", "data": data, "metadata": {}}]) for data in bundles
    ]
    for path in NOTEBOOKS:
        for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
            typeset = [
                out
                for out in cell.get("outputs", [])
                if {"text/latex", "text/markdown"} & {*out.get("data", ())}
            ]
            if cell["cell_type"] == "markdown":
                cells.append({"cell_type": "markdown", "source": cell["source"], "metadata": {}})
            elif typeset:
                cells.append(code_cell(outputs=typeset))
    write_notebook(folder / "formulas.ipynb", cells)
    with second_tab(page, "formulas.ipynb") as tab:
        blocks = tab.locator(".jp-RenderedLatex, .jp-RenderedMarkdown")
        expected = sum(len(cell.get("outputs", [cell])) for cell in cells) - 1  # the solution is HTML
        expect(blocks).to_have_count(expected)
        # Untypeset source would still show its dollar signs. Only the hostile labels hold real ones.
        expect(blocks.filter(has_text=re.compile(r"\$"))).to_have_count(1)
        assert tab.locator("mjx-container").count() > expected
        assert tab.locator("mjx-merror, [data-mjx-error]").all_text_contents() == []
        assert tab.locator("mjx-container [mathcolor=red]").all_text_contents() == []  # an unknown command
        shown = "".join(blocks.filter(has_text="$").locator("mjx-assistive-mml").text_content().split())
        assert "<i>50%&$5_a" in shown
        expect(tab.locator(".jp-RenderedHTML td").filter(has_text=LABELS[0])).to_contain_text(LABELS[1])
