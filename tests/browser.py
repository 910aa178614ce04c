"""Opens a page in headless Chromium, and records what it should not do."""

import contextlib
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
PHONE, DESKTOP = 375, 1280


@dataclass
class Visit:
    page: object  # playwright's Page
    errors: list = field(default_factory=list)  # of the console, and uncaught exceptions
    requests: list = field(default_factory=list)  # for anything but the file, or the page's own server
    dialogs: list = field(default_factory=list)

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": 900})

    def scrolls_sideways(self, width=PHONE):
        self.resize(width)
        return self.page.evaluate(
            "document.documentElement.scrollWidth > document.documentElement.clientWidth"
        )

    def text(self):
        return self.page.locator("body").text_content()


@contextlib.contextmanager
def chromium():
    """A browser for several visits: starting one takes a second or two."""
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    program = next(filter(None, map(shutil.which, NAMES)), None)
    if program is None:
        pytest.skip(f"no Chromium on the path: looked for {', '.join(NAMES)}")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=FLAGS)
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def visit(target, width=DESKTOP, browser=None):
    """Opens a file or a loopback URL. A request for anything else is recorded, and never sent."""
    served = str(target).startswith("http://")
    url = str(target) if served else Path(target).resolve().as_uri()
    home = urlsplit(url)
    assert not served or home.hostname in ("127.0.0.1", "localhost", "::1"), f"{url} is not on this machine"
    with contextlib.ExitStack() as stack:
        browser = browser or stack.enter_context(chromium())
        page = stack.enter_context(contextlib.closing(browser.new_page()))
        seen = Visit(page)
        seen.resize(width)

        def route(attempt):
            asked = attempt.request.url
            if asked == url or (served and urlsplit(asked)[:2] == home[:2]):
                attempt.continue_()
            else:
                seen.requests.append(asked)
                attempt.abort()

        page.route("**/*", route)
        page.on("console", lambda message: message.type == "error" and seen.errors.append(message.text))
        page.on("pageerror", lambda error: seen.errors.append(str(error)))
        page.on("dialog", lambda dialog: (seen.dialogs.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        yield seen
