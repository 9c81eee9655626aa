import json
import os
import shutil
import socket
import sys
import time
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture
def browser():
    program = os.environ.get("RLCOURSE_BROWSER") or next(filter(None, map(shutil.which, NAMES)), "")
    if not program:
        pytest.skip("needs Chromium on PATH, or named by RLCOURSE_BROWSER")
    # Not kept between tests: Playwright's event loop would stand in the way of other tests' own.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def complaints():
    return []


@pytest.fixture
def page(browser, complaints):
    """It reaches nothing but this machine, and notes every error and every attempt."""
    page = browser.new_page()
    page.set_default_timeout(60_000)

    def refuse(route):
        complaints.append(f"{page.url} asks for {route.request.url}")
        route.abort()

    page.route(lambda url: urlsplit(url).hostname not in ("127.0.0.1", "localhost"), refuse)
    page.on("pageerror", lambda error: complaints.append(f"{page.url}: {error}"))
    page.on("console", lambda m: m.type == "error" and complaints.append(f"{page.url}: {m.text}"))
    return page


@pytest.fixture
def lab(tmp_path):
    """`rlcourse start`, for a user whose own Jupyter settings would listen on every address."""
    folders = {f"JUPYTER_{x}_DIR": str(tmp_path / x) for x in ("CONFIG", "DATA", "RUNTIME")}
    (tmp_path / "CONFIG").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:  # two servers would race for the usual one
        port = free.getsockname()[1]
    settings = {"ServerApp": {"ip": "0.0.0.0", "port": port}, "LabApp": {"open_browser": False}}
    (tmp_path / "CONFIG" / "jupyter_server_config.json").write_text(json.dumps(settings))
    log = tmp_path / "lab.log"
    with log.open("w") as file:
        process = psutil.Popen(
            [sys.executable, "-m", "rlcourse", "start"],
            env=os.environ | folders,
            stdout=file,
            stderr=file,
        )
    try:
        deadline = time.monotonic() + 120
        while "is running at" not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield json.loads(next((tmp_path / "RUNTIME").glob("jpserver-*.json")).read_text())
    finally:
        if process.poll() is None:
            for each in [*process.children(recursive=True), process]:
                each.kill()
        process.wait()
