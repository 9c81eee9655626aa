"""A learner's first minutes, in a real JupyterLab and a real browser."""

import ipaddress
import json
import subprocess
import sys
import urllib.error
import urllib.request

import psutil
import pytest
from playwright.sync_api import expect

from rlcourse.course.syllabus import lessons
from tools.starters import notebook_path

COMMAND = [sys.executable, "-m", "rlcourse"]
ANSWER = """%%exercise discounted_return
def discounted_return(rewards, gamma):
    return sum(gamma ** (t + {late}) * reward for t, reward in enumerate(rewards))"""


def status():
    return subprocess.run([*COMMAND, "status"], capture_output=True, text=True, check=True).stdout


def test_from_start_to_a_passed_exercise(page, lab):
    connections = psutil.Process(lab["pid"]).net_connections()
    listening = [c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN]
    assert listening and all(ipaddress.ip_address(ip).is_loopback for ip in listening)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(lab["url"] + "api/contents")
    assert "\n0 of " in status()

    page.set_viewport_size({"width": 1280, "height": 2000})
    page.goto(f"{lab['url']}?token={lab['token']}")
    expect(page.locator(".jp-Notebook h1")).to_contain_text("The loop", timeout=60_000)
    idle = page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]")
    idle.wait_for()

    def choose(menu, item):
        page.get_by_role("menuitem", name=menu, exact=True).click()
        page.locator(".lm-Menu").get_by_text(item, exact=True).click()

    cells = json.loads(notebook_path(lessons()[0]).read_bytes())["cells"]
    count = sum(cell["cell_type"] == "code" for cell in cells)
    choose("Edit", "Clear Outputs of All Cells")  # the stored ones would pass for a finished run
    expect(page.locator(".jp-InputPrompt", has_text="[2]")).to_have_count(0)
    choose("Run", "Run All Cells")
    # An error would stop the run before the last cell.
    expect(page.locator(".jp-InputPrompt", has_text=f"[{count}]")).to_have_count(1, timeout=240_000)

    cell = page.locator(".jp-CodeCell", has_text="%%exercise discounted_return")
    page.locator(".jp-WindowedPanel-outer").evaluate("(panel) => panel.scrollTo(0, 0)")

    def answer(late):
        cell.locator(".cm-content").click()
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.insert_text(ANSWER.format(late=late))
        page.keyboard.press("ControlOrMeta+Enter")

    expect(cell).to_contain_text("discounted_return: not started")
    answer(late=1)
    expect(cell).to_contain_text("failed [first-discounted]", timeout=60_000)
    assert "Next: mend discounted_return" in status()
    answer(late=0)
    expect(cell).to_contain_text("discounted_return: passed", timeout=60_000)
    assert "\n1 of " in status()
