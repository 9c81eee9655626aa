"""Working JupyterLab, as a user does."""

from playwright.sync_api import expect


def choose(page, menu, *items):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    for item in items:
        page.locator(".lm-Menu").get_by_text(item, exact=True).last.click()


def visit(page, lab, path):
    page.set_viewport_size({"width": 1280, "height": 1400})
    page.goto(f"{lab['url']}lab/tree/{path}?token={lab['token']}")
    wait_for_kernel(page)


def wait_for_kernel(page):
    """The notebook's own indicator says idle even before there is one."""
    shows(page.locator("#jp-main-statusbar"), "(ipykernel) | Idle")


def shows(locator, words):
    expect(locator).to_contain_text(words, timeout=120_000)


def saving(page, name):
    return page.expect_response(lambda reply: reply.request.method == "PUT" and name in reply.url)


def until(page, condition):
    for _ in range(600):
        if condition():
            return
        page.wait_for_timeout(100)
    raise TimeoutError
