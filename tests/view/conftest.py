"""Fixtures for the tests of the HTML page."""

import pytest
from browser import GECKODRIVER, Page, start_chromium, start_firefox
from traces import Trace


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request):
    if request.param == "firefox" and not GECKODRIVER.exists():
        pytest.skip("geckodriver is not installed")
    with start_firefox() if request.param == "firefox" else start_chromium() as started:
        yield started


@pytest.fixture
def open_page(browser, plain_unspool):
    """Converts traces and opens the page. Asserts that no page logs an error or fetches a URL."""
    pages = []

    def check_last_page():
        for page in pages[-1:]:
            assert page.get_errors() == []
            assert page.evaluate("performance.getEntriesByType('resource').length") == 0

    def convert_and_open(*traces, command="convert", options=(), fragment=""):
        check_last_page()
        paths = [
            trace.write(plain_unspool, f"{i}.pftrace") if isinstance(trace, Trace) else trace
            for i, trace in enumerate(traces)
        ]
        plain_unspool(command, *paths, "-o", "page.html", *options)
        pages.append(Page(browser, plain_unspool.directory / "page.html", fragment))
        return pages[-1]

    yield convert_and_open
    check_last_page()
