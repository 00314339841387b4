"""The module in headless Chromium, whose WebGPU adapter is software."""

from functools import partial

import pytest

from tests.web.browsers import in_page, main_thread_tasks, serve
from tests.web.checks import UNTIL, aborts, generates

LIGHT = "fff0000000000000"  # 4,096 hashes, for a software GPU.


@pytest.mark.parametrize("api", ["webgpu", "wasm"])
def test_generates_and_aborts_without_isolation_or_long_tasks(browser, page, api):
    run = partial(in_page, page)

    def work():
        for difficulty in "0", LIGHT, "fffc000000000000":
            assert generates(run, difficulty, api=api)["api"] == api
        assert aborts(run, api=api)["api"] == api

    tasks = main_thread_tasks(browser, page, work)
    assert len(tasks) > 10
    assert max(cpu for _, cpu in tasks) < 50  # CPU time, which a loaded machine does not stretch.
    assert page.evaluate("crossOriginIsolated") is False


@pytest.mark.parametrize("api", ["webgpu", "wasm"])
def test_a_hidden_tab_progresses(page, api):
    """A hidden tab gets no animation frames and a timer a minute. This one gets neither at all."""
    page.evaluate("setTimeout = setInterval = requestAnimationFrame = requestIdleCallback = () => 0")
    aborts(partial(in_page, page), api=api)


def test_a_software_adapter_is_not_the_default(page):
    *_, report = in_page(page, UNTIL + "return until(({ api, fallback }) => fallback || api !== 'wasm')")
    assert (report["api"], report["fallback"]) == ("wasm", "WebGPU is emulated in software here")
    assert aborts(partial(in_page, page))["api"] == "wasm"


def test_from_another_origin(page, module):
    with serve(module, {"Access-Control-Allow-Origin": "*"}) as cdn:
        report = generates(partial(in_page, page, module=f"{cdn}/index.js"), effort=1)
    assert report["device"] == "WebAssembly SIMD on 1 worker"


@pytest.mark.parametrize(("workers", "where"), [("'self'", "1 worker"), ("'none'", "the calling thread")])
def test_under_a_content_security_policy(page, module, workers, where):
    policy = f"default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; worker-src {workers}"
    with serve(module, {"Content-Security-Policy": policy}) as strict:
        page.goto(f"{strict}/blank")
        assert generates(partial(in_page, page), effort=1)["device"] == f"WebAssembly SIMD on {where}"
