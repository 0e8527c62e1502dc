"""Chromium on a daemon's pages."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from tests.rig.programs import need

PASSWORD = "a long password"


@contextmanager
def logged_in(daemon, path):
    """A page the size of a small monitor, at `path`, as a new user."""
    daemon.command("user", "add", "photographer", input=PASSWORD)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(f"http://127.0.0.1:{daemon.web}{path}")
        page.get_by_label("Name").fill("photographer")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.wait_for_url(f"http://127.0.0.1:{daemon.web}{path}")
        yield page
