"""A GPU that is absent, lost or wrong. Each fault is put into Chromium's real WebGPU."""

from functools import partial

import pytest

from tests.nano.facts import IMPOSSIBLE, ROOT_B
from tests.web.browsers import in_page
from tests.web.checks import UNTIL, aborts, assert_solved, generates

WORTH_A_GPU = "fffff80000000000"

# The software adapter passes for hardware. `after(type, method, change)` replaces what a method returns.
PRELUDE = """
    Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { get: () => false });
    window.after = (type, method, change) => {
        const original = type.prototype[method];
        type.prototype[method] = function (...args) { return change(original.apply(this, args), ...args); };
    };
    window.devices = [];
    after(GPUAdapter, "requestDevice", async (made) => devices[devices.push(await made) - 1]);
"""


@pytest.fixture
def run(page):
    page.evaluate(f"() => {{ {PRELUDE} }}")
    return partial(in_page, page)


def fallback_reason(run):
    return run(UNTIL + "return (await until((report) => report.fallback)).at(-1).fallback")


def by_name(run):
    return run(
        "return NanoPow.work_generate(root, { api: 'webgpu', difficulty })", root=ROOT_B, difficulty="ff"
    )


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("delete Navigator.prototype.gpu", "WebGPU is not available"),
        ("after(GPU, 'requestAdapter', async () => null)", "no adapter"),
        (  # The error carries the compiler's own log.
            """const create = GPUDevice.prototype.createShaderModule;
            GPUDevice.prototype.createShaderModule = function () {
                return create.call(this, { code: "oops" });
            }""",
            "could not build the kernel: unexpected token",
        ),
        ("GPUComputePassEncoder.prototype.dispatchWorkgroups = () => {}", "failed its known-answer test"),
    ],
    ids=["absent", "no adapter", "build fails", "finds nothing"],
)
def test_a_gpu_that_cannot_start_is_an_error_by_name_and_otherwise_leaves_the_job_to_the_cpu(
    run, fault, reason
):
    run(fault)
    assert reason in by_name(run)["error"]
    assert reason in fallback_reason(run)
    assert generates(run, WORTH_A_GPU)["api"] == "wasm"


def test_the_cpu_stands_in_until_the_gpu_is_ready_and_after_it_is_lost(run):
    reports = run(
        UNTIL
        + """
        let ready;
        const cpuHasWorked = new Promise((resolve) => (ready = resolve));
        after(GPUDevice, "createComputePipelineAsync", (pipeline) => cpuHasWorked.then(() => pipeline));
        return until(({ api, fallback }) => {
            ready();
            if (api === "webgpu") {
                after(GPU, "requestAdapter", async () => null);
                devices[0].destroy();
            }
            return fallback;
        });"""
    )
    apis = [report["api"] for report in reports]
    assert (apis[0], apis[-1]) == ("wasm", "wasm") and "webgpu" in apis
    assert generates(run, WORTH_A_GPU)["api"] == "wasm"


def test_a_lost_gpu_is_opened_again_but_not_for_ever(run):
    assert_solved(by_name(run), "ff")
    run("devices[0].destroy()")
    assert_solved(by_name(run), "ff")
    result = run(
        """const onProgress = () => devices.at(-1).destroy();
        return NanoPow.work_generate(root, { api: "webgpu", difficulty, onProgress });""",
        root=ROOT_B,
        difficulty=IMPOSSIBLE,
    )
    assert "was lost" in result["error"]
    assert run("return devices.length") == 3


def test_a_gpu_that_lies_is_retired_and_its_results_stay_inside(run):
    assert_solved(by_name(run), "ff")
    run(
        """const { Status } = await import("/lib/generated.js");
        after(GPUBuffer, "getMappedRange", (bytes) => ((new Uint32Array(bytes)[Status.FOUND] = 1), bytes));"""
    )
    assert "gave a wrong result" in fallback_reason(run)
    assert generates(run, WORTH_A_GPU)["api"] == "wasm"
    assert "gave a wrong result" in by_name(run)["error"]
    assert run("return devices.length") == 1


def test_a_worker_that_fails_is_replaced(run):
    run(
        """const post = Worker.prototype.postMessage;
        let messages = 0;
        Worker.prototype.postMessage = function (message) {
            post.call(this, ++messages === 6 ? { ...message, resultWords: -1 } : message);
            window.broke = messages >= 6;
        };"""
    )
    aborts(run, api="wasm", effort=1)
    assert run("return broke")


@pytest.mark.parametrize(("vendor", "multiplies"), [("nvidia", True), ("amd", False)])
def test_only_nvidia_s_cards_get_the_shader_that_multiplies(run, vendor, multiplies):
    run(f"""
        Object.defineProperty(GPUAdapterInfo.prototype, "vendor", {{ get: () => "{vendor}" }});
        after(GPUDevice, "createShaderModule", (module, {{ code }}) => ((window.code = code), module));""")
    assert generates(run, "fff0000000000000", api="webgpu")["api"] == "webgpu"
    assert run("return code.includes('one=uniform_one')") is multiplies
