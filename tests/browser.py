"""Drives the HTML page in headless Chromium or Firefox with pointer and keyboard input."""

import os
import pwd
import shutil
from pathlib import Path

from harness import ROOT, wait_until
from selenium import webdriver
from selenium.webdriver.chrome.service import Service as ChromeService
from selenium.webdriver.firefox.service import Service as FirefoxService

ROW_HEIGHT = 19
AXIS_HEIGHT, TRACK_HEIGHT, TRACK_LABEL_WIDTH = 16, 34, 170
GECKODRIVER = ROOT / "build/tools/geckodriver/bin/geckodriver"
CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync --window-size=1400,900"
)


def start_chromium() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    for flag in CHROMIUM_FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=ChromeService(shutil.which("chromedriver")), options=options)


def start_firefox() -> webdriver.Firefox:
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    options.add_argument("--headless")
    # Firefox refuses to run as root with another user's home directory, as under sudo.
    environment = os.environ | {"HOME": pwd.getpwuid(os.geteuid()).pw_dir}
    service = FirefoxService(str(GECKODRIVER), log_path=os.devnull, env=environment)
    browser = webdriver.Firefox(service=service, options=options)
    browser.set_window_size(1400, 900)
    return browser


class Page:
    """An open page. A box is addressed by `row` (0 is "all") and `share`, a fraction of width."""

    def __init__(self, browser: webdriver.Remote, path: Path, fragment: str = ""):
        self.browser = browser
        browser.get("about:blank")
        browser.get(f"{path.as_uri()}#{fragment}")
        self.wait_until_loaded()

    def wait_until_loaded(self):
        wait_until(lambda: not self.get_text("#subtitle").startswith("Loading"))
        self.evaluate("addEventListener('error', ({ message }) => { window.lastError = message })")

    def reload(self):
        self.browser.refresh()
        self.wait_until_loaded()

    def get_errors(self) -> list[str]:
        errors = [self.evaluate("window.lastError")]
        # Only Chromium's driver has the console's log.
        if self.browser.name == "chrome":
            logs = self.browser.get_log("browser")
            errors += [log["message"] for log in logs if log["level"] == "SEVERE"]
        return [error for error in errors if error]

    def evaluate(self, expression: str, *arguments):
        """Evaluates `expression` after the next animation frame has applied pending input."""
        return self.browser.execute_script(
            f"return new Promise(requestAnimationFrame).then(() => {expression})", *arguments
        )

    def get_rows(self, selector: str) -> list[list[str]]:
        """Returns the texts of the cells of each table row below `selector`."""
        return self.evaluate(
            "[...document.querySelectorAll(arguments[0] + ' tr:has(td)')]"
            ".map((row) => [...row.cells].map((cell) => cell.textContent))",
            selector,
        )

    def get_texts(self, selector: str) -> list[str]:
        return self.evaluate(
            "[...document.querySelectorAll(arguments[0])]"
            ".filter((it) => it.checkVisibility()).map((it) => it.textContent)",
            selector,
        )

    def get_text(self, selector: str) -> str:
        return "".join(self.get_texts(selector))

    def click_element(self, selector: str):
        self.browser.find_element("css selector", selector).click()

    def send_keys(self, *keys: str):
        for key in keys:
            webdriver.ActionChains(self.browser).send_keys(key).perform()
            self.evaluate("null")

    def _get_position(self, canvas: str, share: float, y: float) -> tuple[int, int]:
        box = self.evaluate("document.querySelector(arguments[0]).getBoundingClientRect()", canvas)
        return int(box["x"] + share * box["width"]), int(box["y"] + y)

    def _perform_pointer_steps(self, *steps):
        """Each step is an (x, y) position to move to, or the name of a pointer action."""
        actions = webdriver.ActionChains(self.browser, duration=0)
        pointer = actions.w3c_actions.pointer_action
        for step in steps:
            getattr(pointer, step)() if isinstance(step, str) else pointer.move_to_location(*step)
        actions.perform()

    def get_tooltip(self) -> dict[str, str]:
        """Returns the tooltip's rows by label. A continuation line has the key ""."""
        rows = zip(self.get_texts("#tooltip dt"), self.get_texts("#tooltip dd"), strict=True)
        return {"name": self.get_text("#tooltip h2"), **dict(rows)}

    def hover_box(self, row: int, share: float) -> dict[str, str]:
        self._perform_pointer_steps(self._get_position("#graph", share, (row + 0.5) * ROW_HEIGHT))
        return self.get_tooltip()

    def click_box(self, row: int, share: float, action: str = "click"):
        self._perform_pointer_steps(
            self._get_position("#graph", share, (row + 0.5) * ROW_HEIGHT), action
        )

    def _get_track_position(self, track: int, share: float, y: int) -> tuple[int, int]:
        width = self.evaluate("tracks.clientWidth")
        x = TRACK_LABEL_WIDTH + share * (width - TRACK_LABEL_WIDTH)
        return self._get_position("#tracks", x / width, AXIS_HEIGHT + track * TRACK_HEIGHT + y)

    def hover_track(self, track: int, share: float, is_call: bool = False) -> dict[str, str]:
        self._perform_pointer_steps(self._get_track_position(track, share, 3 if is_call else 18))
        return self.get_tooltip()

    def get_track_mark(self, track: int, share: float) -> bool:
        """Returns whether a search match is marked there."""
        x = f"{TRACK_LABEL_WIDTH} + {share} * (tracks.width - {TRACK_LABEL_WIDTH})"
        y = AXIS_HEIGHT + (track + 1) * TRACK_HEIGHT - 3
        return self.evaluate(f"tracks.getContext('2d').getImageData({x}, {y}, 1, 1).data[3] > 0")

    def drag_overview(self, start: float, end: float):
        """Drags on the overview from `start` to `end`, both fractions of its width."""
        start, end = (self._get_position("#overview", share, 20) for share in (start, end))
        self._perform_pointer_steps(start, "pointer_down", end, "pointer_up")

    def get_color(self, row: int, share: float) -> list[int]:
        """Returns the RGB value of a box's pixel above its label."""
        return self.evaluate(
            "[...graph.getContext('2d')."
            f"getImageData({share} * graph.width, {row * ROW_HEIGHT + 1}, 1, 1).data.slice(0, 3)]"
        )
