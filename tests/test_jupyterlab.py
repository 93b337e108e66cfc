"""The course in a real JupyterLab, driven by headless Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright

import augkit

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE = 180_000  # ms
LAB_SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # keep every cell in the page
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")


@pytest.fixture
def lab(tmp_path):
    """Yields the address and token of a JupyterLab that serves a copy of the course."""
    augkit.copy_course(tmp_path / "course")
    for name, values in LAB_SETTINGS.items():
        path = tmp_path / "LAB_SETTINGS" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    folders = ["_CONFIG", "_DATA", "_RUNTIME", "LAB_SETTINGS", "LAB_WORKSPACES"]
    env = os.environ | {f"JUPYTER{name}_DIR": str(tmp_path / name) for name in folders}
    env |= {"AUGKIT_PRESET": "smoke", "JUPYTER_TOKEN": secrets.token_hex(16)}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--LabApp.extension_manager=readonly", "--expose-app-in-browser"]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path / "course", env=env) as server:
        try:
            while not list(tmp_path.glob("_RUNTIME/jpserver-*.html")):  # written after the JSON
                assert server.poll() is None, "JupyterLab did not start"
                time.sleep(0.2)
            (info,) = tmp_path.glob("_RUNTIME/jpserver-*.json")
            yield f"http://127.0.0.1:{json.loads(info.read_text())['port']}", env["JUPYTER_TOKEN"]
        finally:
            server.terminate()


def run_all(page, lab, name):
    address, token = lab
    page.goto(f"{address}/doc/tree/{name}.ipynb?token={token}")
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => 0)")
    notebook = page.locator(".jp-NotebookPanel:visible")
    expect(notebook.get_by_text("Preset smoke")).to_be_attached()
    expect(notebook.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    return notebook


def test_a_reader_runs_notebooks_and_moves_their_widgets(lab, tmp_path):
    expect.set_options(timeout=PATIENCE / 6)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport={"width": 960, "height": 900})
        page.set_default_timeout(PATIENCE)

        notebook = run_all(page, lab, "01-ops")
        notebook.locator(".widget-dropdown select").select_option("Rotate")
        assert notebook.locator(".noUi-base").first.bounding_box()["width"] > 50
        notebook.locator(".noUi-handle").first.focus()
        for _ in range(3):
            page.keyboard.press("ArrowRight")
        expect(notebook.locator(".widget-html img[alt='Rotate 10']").first).to_be_visible()
        page.screenshot(path=tmp_path / "ops.png")

        notebook = run_all(page, lab, "06-patchmix")
        label = notebook.locator(".widget-html-content").filter(has_text="mask (blue is 1)")
        expect(label).to_contain_text("44% limit 30")
        notebook.locator(".widget-toggle-button").nth(2).click()
        expect(label).to_contain_text("50% limit 30")
        page.screenshot(path=tmp_path / "mask.png")
