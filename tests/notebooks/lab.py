"""A private JupyterLab on localhost, and a notebook page of it in Chromium."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# JupyterLab would otherwise leave cells off the screen unrendered, and offer to fetch its news.
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
PATIENCE = 90  # seconds
PANEL = "window.jupyterapp.shell.currentWidget"  # the open notebook, in JavaScript


@contextmanager
def jupyterlab(folder):
    """Serve the folder. Gives the server's address and its token."""
    home, token = folder / ".home", secrets.token_hex(16)
    for name, values in SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"} | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
        "IPYTHONDIR": str(home / "ipython"),
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--ip=127.0.0.1", "--port=0"]
    command += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command += ["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    log = home / "log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        yield _address(server, home / "runtime", log), token
    finally:
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def _address(server, runtime, log):
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        if "is running at" in log.read_text(errors="replace"):
            (record,) = runtime.glob("jpserver-*.json")
            return f"http://127.0.0.1:{json.loads(record.read_text())['port']}"
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text(errors='replace')}")


@contextmanager
def notebook_page(browser, address, token, name):
    """The open notebook, with its kernel ready. A request to any other host is stopped and reported."""
    strays = []

    def stop(route):
        strays.append(route.request.url)
        route.abort()

    with browser.new_context(viewport={"width": 1400, "height": 1100}, has_touch=True) as context:
        context.set_default_timeout(1000 * PATIENCE)
        context.route(lambda url: not url.startswith((f"{address}/", "blob:", "data:")), stop)
        page = context.new_page()
        page.goto(f"{address}/lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        yield page
    assert strays == []


@contextmanager
def second_tab(page, name):
    """Another notebook in the same page, with no kernel, which is much quicker than another page."""
    first = page.evaluate(f"{PANEL}.id")
    command(page, "docmanager:open", path=name, kernelPreference={"shouldStart": False, "canStart": False})
    page.wait_for_function(f"name => {PANEL}.context.path === name", arg=name)
    try:
        yield page.locator(f"[id='{page.evaluate(f'{PANEL}.id')}']")
    finally:
        page.evaluate(f"{PANEL}.dispose()")
        page.evaluate("id => window.jupyterapp.shell.activateById(id)", first)
        page.wait_for_function(f"id => {PANEL}?.id === id", arg=first)


def command(page, name, **arguments):
    page.evaluate(
        "([name, args]) => window.jupyterapp.commands.execute(name, args).then(() => null)", [name, arguments]
    )


def run_first_cell(page):
    page.evaluate(f"void ({PANEL}.content.activeCellIndex = 0)")
    command(page, "notebook:run-cell")


def run_python(page, code):
    """Run it in the notebook's kernel, outside any cell."""
    kernel = f"{PANEL}.sessionContext.session.kernel"
    reply = page.evaluate(f"async code => (await {kernel}.requestExecute({{code}}).done).content", code)
    assert reply["status"] == "ok", reply


def restart_kernel(page):
    page.evaluate(f"{PANEL}.sessionContext.restartKernel()")
