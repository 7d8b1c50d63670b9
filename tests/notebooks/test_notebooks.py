import json
import re

import pytest

from tests.notebooks.support import NOTEBOOKS, require_modules

GUARD = """
import sys, warnings

warnings.simplefilter("error")

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise RuntimeError(f"A notebook must not use the network: {event}")

sys.addaudithook(refuse_network)
"""
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def complaints(cells):
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    return [
        output for output in outputs if output["output_type"] == "error" or output.get("name") == "stderr"
    ]


def solutions_of(cells):
    return [cell for cell in cells if "solution" in cell["metadata"].get("tags", [])]


def code_of(solution):
    return re.search(r"```python\n(.*)```", "".join(solution["source"]), re.S)[1]


def test_the_unit_is_whole():
    assert [int(path.name[:2]) for path in NOTEBOOKS] == list(range(1, 12))


@pytest.mark.servers
@each_notebook
def test_it_runs_from_a_clean_kernel(path, tmp_path, monkeypatch):
    require_modules("nbclient", "ipykernel", "anywidget")
    import nbclient
    import nbformat

    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that pictures are drawn inline, as for a reader
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    # Each solution is checked where it stands, as a student would paste it.
    for cell in solutions_of(notebook.cells):
        notebook.cells[notebook.cells.index(cell)] = nbformat.v4.new_code_cell(code_of(cell))
    notebook.cells.insert(0, nbformat.v4.new_code_cell(GUARD))
    nbclient.NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    assert complaints(notebook.cells) == []


def test_the_slide_cell_gives_a_hint_while_there_is_no_model(capsys):
    require_modules("anywidget")
    from svmqp.widgets import Playground

    sources = [
        "".join(cell["source"]) for cell in json.loads(NOTEBOOKS[7].read_text(encoding="utf-8"))["cells"]
    ]
    (slide,) = [source for source in sources if "plot.primal_dual(" in source]
    exec(slide, {"playground": Playground([[0, 0], [0, 0]], [-1, 1], hard=True)})
    assert "no model to draw" in capsys.readouterr().out


@each_notebook
def test_it_is_committed_ready_to_read(path):
    text = path.read_text(encoding="utf-8")
    code = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    assert path.stat().st_size < 1_000_000
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    assert "image/png" in text
    assert complaints(code) == []
    assert "widget-view" not in text  # without its kernel that shows only an error
    assert not re.search(r"site-packages|ipykernel_\d", text)
    solutions = [code_of(cell) for cell in solutions_of(json.loads(text)["cells"])]
    assert len(solutions) >= 2
    assert all("assert " in source for source in solutions)
