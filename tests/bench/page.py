"""The HTML page's response times, for a million samples in 100,000 stacks.

Usage: page.py BUILD
"""

import statistics
import sys
import tempfile
from pathlib import Path

from measure import print_table

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from browser import Page, start_chromium, start_firefox
from harness import Unspool
from traces import synthesize

REPETITIONS = 3
# In this order, each a fragment that changes one thing.
ACTIONS = {
    "zoom": "zoom=50000.3",
    "zoom out": "",
    "search": "search=*12*",
    "clear the search": "",
    "invert": "direction=up",
    "table": "view=table",
    "sort by total": "view=table&sort=total",
    "sort by name": "view=table&sort=name",
    "search in the table": "view=table&sort=name&search=*7*",
    "timeline": "view=timeline",
    "select a range": "range=100-5000",
}
# From the change of the fragment until the page has been updated and laid out.
TIMED_ACTION = """new Promise((resolve) => {
  const start = performance.now();
  addEventListener("popstate", () => requestAnimationFrame(() => {
    document.body.offsetHeight;
    resolve(performance.now() - start);
  }), { once: true });
  location.hash = arguments[0];
})"""


def measure_page(browser, path: Path) -> dict[str, float]:
    page = Page(browser, path)
    times = {"first drawing": page.evaluate("performance.getEntriesByName('drawn')[0].startTime")}
    return times | {name: page.evaluate(TIMED_ACTION, state) for name, state in ACTIONS.items()}


def main() -> None:
    columns = []
    with tempfile.TemporaryDirectory() as directory:
        unspool = Unspool(Path(sys.argv[1]).resolve(), Path(directory))
        unspool("convert", synthesize(unspool, 1_000_000, 100_000), "-o", "page.html")
        path = unspool.directory / "page.html"
        for start_browser in start_chromium, start_firefox:
            with start_browser() as browser:
                runs = [measure_page(browser, path) for _ in range(REPETITIONS)]
            columns.append({name: statistics.median(run[name] for run in runs) for name in runs[0]})
        title = f"Milliseconds, for a page of {path.stat().st_size / 1e6:.1f} MB"
    rows = [[name, *(f"{column[name]:.0f}" for column in columns)] for name in columns[0]]
    print_table(title, ["action", "Chromium", "Firefox"], rows)


if __name__ == "__main__":
    main()
