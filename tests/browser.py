"""Opens a page in a headless browser, and records what it should not do.

The browser is Chromium, or with SEQSMITH_BROWSER=firefox an installed Firefox, driven by WebDriver BiDi.
Firefox 153 needs Playwright 1.58, since 1.66 sends a command that it lacks.
"""

import contextlib
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
FIREFOX_NAMES = ("firefox", "firefox-esr")
IS_FIREFOX = os.environ.get("SEQSMITH_BROWSER") == "firefox"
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

    def left_to_right(self, selector):
        """The texts of these elements, in their order on the screen. They must be on one line."""
        places = self.page.locator(selector).evaluate_all(
            "all => all.map(one => [one.getBoundingClientRect().x, one.textContent])"
        )
        return [text for _, text in sorted(places)]


@contextlib.contextmanager
def launched():
    """A browser for several visits: starting one takes a second or two."""
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    names = FIREFOX_NAMES if IS_FIREFOX else NAMES
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip(f"no browser on the path: looked for {', '.join(names)}")
    with playwright.sync_playwright() as driver:
        if IS_FIREFOX:
            browser = driver.firefox.launch(executable_path=program, channel="moz-firefox")
        else:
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
        browser = browser or stack.enter_context(launched())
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
