import asyncio
import io
import logging
import socket
import subprocess
import sys
import types

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from powsmith.devices import cards
from powsmith.errors import PowsmithError
from powsmith.monitor import Metrics, Monitor, view
from powsmith.net import Address, parse_address
from tests.monitor.fakes import ScriptedEngine, Stats

HOSTILE = "[bold red]x[/] :smile: \x1b[2J\x1b]0;title\x07\r\nforged"


@pytest.fixture
def sensor(monkeypatch):
    """Stands in for NVML: a dictionary from bus address to degrees."""
    degrees = {}
    nvml = types.SimpleNamespace(
        NVMLError=KeyError,
        NVML_TEMPERATURE_GPU=0,
        nvmlDeviceGetHandleByPciBusId=lambda pci: pci,
        nvmlDeviceGetTemperature=lambda card, _: degrees[card],
    )
    monkeypatch.setattr(cards, "_nvml", lambda: nvml)
    return degrees


def test_a_hot_card_pauses_until_it_has_cooled_and_then_keeps_its_duty(sensor):
    engine = ScriptedEngine(Stats(), Stats("cuda:0", pci="0000:01:00.0"))
    monitor = Monitor(engine, "test", duty=0.5, temperature_limit=80)
    paused = []
    for degrees in (79, 80, 85, 76, 75, 79):
        sensor["0000:01:00.0"] = degrees
        monitor.sample()
        paused.append(monitor.readings[1].state == "cooling")
    assert paused == [False, True, True, True, False, False]
    assert engine.throttles == [(0.5, None), (0, "cuda:0"), (0.5, "cuda:0")]


def test_a_limit_that_cannot_apply_is_said_once(sensor, caplog):
    engine = ScriptedEngine(Stats("opencl:0", pci="0000:02:00.0"))
    monitor = Monitor(engine, "test", temperature_limit=80)
    for hashes in range(4):
        engine.devices[0] = engine.devices[0]._replace(hashes=hashes)
        monitor.sample()
    assert caplog.text.count("opencl:0 reports no temperature") == 1


def test_the_real_nvml_gives_no_temperature_for_a_card_that_is_not_there():
    assert cards.temperature("ffff:ff:1f.7") is None


@pytest.mark.parametrize("setting", [{"duty": 0}, {"duty": 50}, {"temperature_limit": float("nan")}])
def test_senseless_settings_are_refused(setting):
    with pytest.raises(ValueError, match="must be"):
        Monitor(ScriptedEngine(), "test", **setting)


def test_off_a_terminal_it_logs_status_lines_and_a_summary_even_after_a_failure(caplog):
    engine = ScriptedEngine(Stats(), Stats("cuda:0", errors=3, retired=HOSTILE))
    monitor = Monitor(engine, "test", lambda: {"Pool": HOSTILE}, log_seconds=0.01)

    async def main():
        async with monitor.showing():
            engine.devices[0] = Stats(hashes=1234)
            while not caplog.messages:
                await asyncio.sleep(0.01)
            raise PowsmithError("the end")

    with caplog.at_level(logging.INFO), pytest.raises(PowsmithError):
        asyncio.run(main())
    assert "cuda:0 0.00 H/s (errors: 3, retired: [bold red]" in caplog.messages[0]
    assert caplog.messages[-4].startswith("1,234 hashes in ")
    assert caplog.messages[-1].startswith("Pool: [bold red]x[/]")
    assert all(message.isprintable() for message in caplog.messages)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_the_view_shows_outside_text_as_text(encoding):
    engine = ScriptedEngine(Stats(description=HOSTILE), Stats("cuda:0", retired=HOSTILE))
    monitor = Monitor(engine, "test")
    monitor.sample()
    readings = [reading._replace(history=(0, 1, 2)) for reading in monitor.readings]
    screen = io.TextIOWrapper(io.BytesIO(), encoding)
    console = Console(file=screen, width=160, color_system=None)
    console.print(view.render(console, HOSTILE, 61, readings, {HOSTILE: HOSTILE}))
    shown = screen.buffer.getvalue().decode(encoding)
    assert shown.count(r"[bold red]x[/] :smile: \x1b[2J\x1b]0;title\x07\r\nforged") == 5
    assert all(line.isprintable() for line in shown.splitlines())
    assert "0:01:01" in shown


def test_the_sparkline_is_scaled_from_zero():
    assert view.sparkline([0, 0.1, 50, 99, 100]) == " ▁▄██"
    assert view.sparkline([0, 0]) == "  "


def test_metrics_are_served_in_the_prometheus_format(sensor):
    sensor["0000:01:00.0"] = 61
    engine = ScriptedEngine(Stats(hashes=7), Stats("cuda:0", errors=2, retired="lost", pci="0000:01:00.0"))
    monitor = Monitor(engine, "test")
    monitor.sample()
    metrics = Metrics(engine, monitor)
    metrics.counter("shares", "Shares.", lambda: {'a"\n': 4}, "outcome")
    metrics.gauge("height", "Height.", lambda: 9)
    metrics.gauge("unknown", "Not known yet.", lambda: None)

    async def scrape():
        async with (
            metrics.serving(parse_address("0")) as address,
            aiohttp.ClientSession() as session,
            session.get(f"http://{address}/metrics") as reply,
        ):
            return await reply.text()

    families = text_string_to_metric_families(asyncio.run(scrape()))
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert {key: value for key, value in samples.items() if key[0].startswith("powsmith")} == {
        ("powsmith_hashes_total", "cpu"): 7,
        ("powsmith_hashes_total", "cuda:0"): 0,
        ("powsmith_device_errors_total", "cpu"): 0,
        ("powsmith_device_errors_total", "cuda:0"): 2,
        ("powsmith_device_retired", "cpu"): 0,
        ("powsmith_device_retired", "cuda:0"): 1,
        ("powsmith_device_temperature_celsius", "cuda:0"): 61,
        ("powsmith_hashes_per_second", "cpu"): 0,
        ("powsmith_hashes_per_second", "cuda:0"): 0,
        ("powsmith_shares_total", 'a"\n'): 4,
        ("powsmith_height",): 9,
    }


def test_a_taken_port_is_named():
    async def serve(address):
        async with Metrics(ScriptedEngine()).serving(address):
            pass

    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = Address(*taken.getsockname())
        with pytest.raises(PowsmithError, match=f"cannot listen on {address}"):
            asyncio.run(serve(address))


@pytest.mark.parametrize(
    ("text", "shown", "loopback"),
    [
        (" 9100 ", "127.0.0.1:9100", True),
        (":9100", "127.0.0.1:9100", True),
        ("LocalHost:1", "localhost:1", True),
        ("[::1]:7076", "[::1]:7076", True),
        ("[::ffff:127.0.0.1]:7076", "[::ffff:127.0.0.1]:7076", True),
        ("0.0.0.0:80", "0.0.0.0:80", False),
        ("[::]:80", "[::]:80", False),
        ("rig.example:65535", "rig.example:65535", False),
    ],
)
def test_addresses(text, shown, loopback):
    address = parse_address(text)
    assert (str(address), address.is_loopback) == (shown, loopback)


@pytest.mark.parametrize(
    "text", ["", "localhost", "::1:80", "[::1]", "a:65536", "a:-1", "http://a:80", "a:\u0663"]
)
def test_bad_addresses(text):
    with pytest.raises(ValueError, match="not an address"):
        parse_address(text)


def test_importing_the_package_loads_no_heavy_library():
    heavy = {"rich", "aiohttp", "prometheus_client", "pynvml"}
    code = f"import sys, powsmith.monitor; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
