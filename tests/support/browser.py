"""The review page in the system's chromium, which can reach no host but this one."""

import csv
import shutil
from contextlib import contextmanager

import pytest

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
]


@contextmanager
def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


class Tab:
    """With storage of its own. `faults` collects errors, refusals and requests."""

    def __init__(self, browser, width=1280, **device):
        self.context = browser.new_context(viewport={"width": width, "height": 800}, **device)
        self.page, self.faults = self.context.new_page(), []
        self.page.set_default_timeout(20_000)
        self.page.on("pageerror", self.faults.append)
        self.page.on("console", lambda message: self.faults.append(message.text))
        self.page.on("request", self._requested)

    def open(self, folder):
        self.folder = folder
        self.page.goto((folder / "review.html").as_uri())
        return self

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def enter(self, text, key="Enter"):
        self.press("/")
        self.page.keyboard.insert_text(text)
        self.press(key)

    def text(self, selector):
        return self.page.inner_text(selector)

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def save(self):
        with self.page.expect_download() as download:
            self.page.click("#save")
        path = self.folder / download.value.suggested_filename
        download.value.save_as(path)
        return path

    def saved_labels(self):
        return [row["label"] for row in rows_of(self.save())]

    def spills(self):
        """What reaches past the window or its section, other than in a box that scrolls."""
        return self.page.evaluate(
            """() => [...document.querySelectorAll("body *:not(.scroll *, .text *, span *)")]
              .filter((element) => {
                const box = element.getBoundingClientRect();
                const frame = element.closest("section") ?? document.documentElement;
                return box.left < 0 || box.right > frame.getBoundingClientRect().right + 0.5;
              }).map((element) => element.outerHTML.slice(0, 80))"""
        )

    def _requested(self, request):
        if not request.url.startswith(("data:", "blob:")) and "review.html" not in request.url:
            self.faults.append(request.url)


class Labeller(Tab):
    """A person who reads before each key or click, unless told to hurry. Narrow, it is a phone.

    The page's clock moves only when told to, so a slow machine changes no result.
    """

    def __init__(self, browser, width=1280):
        self.is_phone = width < 760
        super().__init__(browser, width, has_touch=self.is_phone, is_mobile=self.is_phone)
        self.page.add_init_script("window.now = 0; performance.now = () => window.now")

    def wait(self, milliseconds=2000):
        self.page.evaluate(f"window.now += {milliseconds}")

    def press(self, *keys, after=2000):
        for key in keys:
            self.wait(after)
            super().press(key)

    def hold(self, key):
        for _ in range(4):
            self.wait()
            self.page.keyboard.down(key)
        self.page.keyboard.up(key)

    def click(self, selector, twice=False):
        """The second click is on the same spot, whatever is there by then."""
        self.wait()
        button = self.page.locator(selector)
        button.evaluate("(button) => button.scrollIntoView({ block: 'center' })")
        box = button.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for count in range(1, 2 + twice):
            self.page.mouse.move(x, y)
            if self.is_phone:
                self.page.touchscreen.tap(x, y)
            else:
                self.page.mouse.down(click_count=count)
                self.page.mouse.up(click_count=count)
            self.wait(200)

    def save(self):
        self.wait()
        return super().save()


class LiveLabeller(Labeller):
    """A person at a server's page. `faults` leaves out the browser's notes of failed requests."""

    def __init__(self, browser, server, folder=None, width=1280):
        super().__init__(browser, width)
        self.url, self.folder = server.url, folder
        self.page.set_default_timeout(60_000)
        self.page.goto(server.page)

    @property
    def errors(self):
        return [fault for fault in self.faults if "Failed to load resource" not in str(fault)]

    def row(self):
        """The id of the open question, once all is saved and one is there."""
        self.page.wait_for_selector("body:has(#unsent:empty) #question:not([inert])")
        return self.text("#place").rpartition("id ")[2]

    def sees(self, selector, text):
        self.page.locator(selector, has_text=text).wait_for()

    def _requested(self, request):
        if not request.url.startswith(("data:", "blob:", self.url)):
            self.faults.append(request.url)


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
