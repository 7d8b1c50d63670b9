"""Build the documentation site, with warnings as errors: python docs/site/build.py [FOLDER]

The pages are copied to a scratch folder in the repository's layout, so that their links hold. What only the
site has is added there, and then Sphinx runs.
"""

import inspect
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from gallery import illustrated
from sphinx.cmd.build import build_main

import svmqp as sq

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MODULES = ["kernels", "losses", "penalties", "estimators", "plot", "widgets", "io", "datasets", "errors"]
SLIDERS = """
Move C and gamma. Each position is a certified solve, made by [`plot.sliders`](docs/teaching.md#sliders).

<iframe class="sliders" src="sliders.html" title="A soft-margin SVM, with sliders for C and gamma"></iframe>

"""


def gather(source):
    shutil.copytree(ROOT / "docs", source / "docs", ignore=shutil.ignore_patterns("site", "*.py"))
    shutil.copy(ROOT / "CHANGELOG.md", source)
    for page in (source / "docs").glob("*.md"):
        page.write_text(page.read_text("utf-8").replace("](../README.md", "](../index.md"), "utf-8")
    gallery = source / "docs" / "gallery.md"
    gallery.write_text(illustrated(gallery.read_text("utf-8"), source / "docs" / "pictures"), "utf-8")
    (source / "index.md").write_text(front_page(), "utf-8")
    shutil.copytree(ROOT / "notebooks", source / "notebooks", ignore=shutil.ignore_patterns(".*"))
    (source / "reference").mkdir()
    for name in ["svmqp", *(f"svmqp.{name}" for name in MODULES)]:
        (source / "reference" / f"{name}.rst").write_text(reference(import_module(name)), "utf-8")


def front_page():
    """The README, with sliders after its first paragraph. The menu follows its table of pages."""
    title, opening, rest = (ROOT / "README.md").read_text("utf-8").split("\n\n", 2)
    menu = {
        "Manual": re.findall(r"^\| \[[^\]]*\]\(([\w/]+)\.md\) \|", rest.partition("## Manual")[2], re.M),
        "Course": ["notebooks/*"],
        "Reference": ["reference/*"],
    }
    trees = [
        "\n".join(["```{toctree}", f":caption: {caption}", ":hidden:", ":glob:", *pages, "```"])
        for caption, pages in menu.items()
    ]
    return "\n\n".join([title, opening, SLIDERS, rest, *trees])


def reference(module):
    """A page of the module's public names, from their docstrings."""
    name = module.__name__
    title = f"Module {name}"
    lines = [title, "=" * len(title), "", f".. automodule:: {name}", ""]
    for each in module.__all__:
        thing = getattr(module, each)
        if inspect.isclass(thing) and issubclass(thing, Exception):
            lines += [f".. autoexception:: {each}", ""] if module is sq.errors else []
        elif inspect.isclass(thing):
            inherited = "   :inherited-members: BaseEstimator, AnyWidget, DOMWidget, Widget, HasTraits"
            lines += [f".. autoclass:: {each}", "   :members:", inherited, ""]
        elif not inspect.ismodule(thing):
            lines += [f".. autofunction:: {each}", ""]
    return "\n".join(lines)


def write_sliders(path):
    X, y = sq.datasets.moons(60, noise=0.25)

    def state(C, gamma):
        return sq.soft_margin(X, y, C=C, kernel=sq.kernels.RBF(gamma))

    sq.plot.sliders(state, path, C=[0.1, 0.3, 1, 3, 10, 100, 1000], gamma=[0.1, 0.3, 1, 3, 10])


def main(folder=ROOT / "site"):
    with TemporaryDirectory() as scratch:
        source, cache = Path(scratch, "source"), Path(scratch, "cache")
        gather(source)
        built = Path(scratch, "html")  # MyST-NB leaves working files beside this folder
        status = build_main(["-q", "-W", "-c", str(HERE), "-d", str(cache), str(source), str(built)])
        write_sliders(built / "sliders.html")
        shutil.copytree(built, folder, dirs_exist_ok=True)
    print(f"Open {Path(folder, 'index.html')}")
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
