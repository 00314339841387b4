from functools import partial

import pytest

from powsmith.export.web import nano
from tests.support import program
from tests.web.browsers import chromium, in_node, serve


@pytest.fixture(scope="session")
def module(tmp_path_factory):
    directory = tmp_path_factory.mktemp("a module")
    nano.write(directory)
    return directory


@pytest.fixture
def node(module):
    return partial(in_node, program("node", "nodejs"), module)


# Playwright keeps an event loop running on this thread, so it must be gone before other tests use asyncio.
@pytest.fixture(scope="module")
def browser():
    with chromium(program("chromium")) as browser:
        yield browser


@pytest.fixture(scope="module")
def site(module):
    with serve(module) as address:
        yield address


@pytest.fixture
def page(browser, site):
    """An empty page beside the module. No test may leave an uncaught error or rejection in it."""
    page, errors = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(f"{site}/blank")
    yield page
    page.close()
    assert not errors
