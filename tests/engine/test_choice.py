"""Which devices work when none is named, and what a name means."""

import logging

import pytest

from powsmith.devices import cards
from powsmith.engine import Engine
from powsmith.errors import DeviceError
from tests.engine.fakes import Fake, dying, install, job, nonces_of, solving
from tests.support import wait_until

NVIDIA, INTEL = 0x10DE, 0x8086


def names(engine):
    return [device.name for device in engine.stats()]


def software(name):
    device = Fake(name, vendor=9)
    device.software = True
    return device


def test_each_card_is_used_once_through_its_fastest_api(monkeypatch):
    install(
        monkeypatch,
        cuda=[Fake("cuda:0", vendor=NVIDIA), Fake("cuda:1", vendor=NVIDIA)],
        opencl=[Fake("opencl:0", vendor=NVIDIA), software("opencl:1"), Fake("opencl:2", vendor=INTEL)],
        webgpu=[Fake("webgpu:0", vendor=INTEL), Fake("webgpu:1", vendor=NVIDIA), Fake("webgpu:2", vendor=0)],
    )
    with Engine(threads=1) as engine:
        engine.warm(job())
        assert names(engine) == ["cpu", "cuda:0", "cuda:1", "opencl:2", "webgpu:2"]


def test_gpus_start_only_for_long_work_and_then_the_cpu_rests(monkeypatch):
    card = Fake("cuda:0")
    install(monkeypatch, cuda=[card])
    with Engine(threads=1) as engine:
        engine.solve(job(10)).wait()
        assert names(engine) == ["cpu"]
        search = engine.solve(job())
        wait_until(lambda: card.turns)
        search.cancel()
        del card.turns[:]
        engine.scan(job(root=bytes(32)), nonces=range(3000)).wait()
        assert sum(piece.size for turn in card.turns for piece in turn if piece.data == bytes(32)) == 3000


def test_a_named_cpu_works_beside_a_named_gpu(monkeypatch):
    install(monkeypatch, cuda=[Fake("cuda:0")], opencl=[Fake("opencl:0", vendor=INTEL)])
    with Engine(["cpu", " CUDA ", "cuda:0"], threads=1) as engine:
        engine.warm(job())
        engine.solve(job())
        wait_until(lambda: all(device.hashes for device in engine.stats()))
        assert names(engine) == ["cpu", "cuda:0"]


@pytest.mark.parametrize("makers", [set(), {NVIDIA}], ids=["no card", "a card"])
def test_with_no_driver_the_cpu_works_and_the_log_says_why_if_there_is_a_card(monkeypatch, caplog, makers):
    install(monkeypatch, opencl=[software("opencl:0")])
    monkeypatch.setattr(cards, "makers_present", lambda: makers)
    caplog.set_level(logging.INFO, "powsmith")
    with Engine(threads=1) as engine:
        engine.warm(job())
        assert engine.solve(job(10**4)).wait()
        assert names(engine) == ["cpu"]
    assert ("cuda is not available: no driver" in caplog.text) == bool(makers)


def test_a_failed_build_shows_its_log_and_the_next_api_takes_the_card(monkeypatch, caplog):
    class Unbuildable(Fake):
        def load(self, *_):
            raise DeviceError("ptxas fatal: unsupported .version")

    install(monkeypatch, cuda=[Unbuildable("cuda:0")], opencl=[Fake("opencl:0")], webgpu=[Fake("webgpu:0")])
    with Engine(threads=1) as engine:
        engine.warm(job())
        assert [worker.device.name for worker in engine.working_on(job())] == ["opencl:0"]
    assert "cuda:0 is retired: ptxas fatal: unsupported .version" in caplog.messages


def test_the_cpu_takes_over_when_every_api_has_lost_the_card(monkeypatch):
    install(monkeypatch, **{api: [Fake(f"{api}:0", dying)] for api in ("cuda", "opencl", "webgpu")})
    with Engine(threads=1) as engine:
        engine.warm(job())
        assert nonces_of(engine.scan(job(50), nonces=range(9000)).wait()) == solving(job(50), range(9000))
        engine.solve(job())
        wait_until(lambda: [bool(device.retired) for device in engine.stats()] == [False, True, True, True])
        assert [device.hashes for device in engine.stats()[1:]] == [0, 0, 0]


def test_a_named_device_is_never_swapped(monkeypatch):
    install(monkeypatch, cuda=[Fake("cuda:0", dying)], opencl=[Fake("opencl:0")])
    with Engine("cuda") as engine, pytest.raises(DeviceError, match="fell off the bus"):
        engine.solve(job(10)).wait()
    with pytest.raises(DeviceError, match="webgpu is not available"):
        Engine(["cpu", "webgpu"])


def test_a_software_device_runs_when_named(monkeypatch):
    install(monkeypatch, opencl=[software("opencl:0")], webgpu=[software("webgpu:0"), Fake("webgpu:1")])
    with Engine(["opencl", "webgpu"]) as engine:
        assert names(engine) == ["opencl:0", "webgpu:1"]


def test_a_bad_number_lists_the_real_devices(monkeypatch):
    install(monkeypatch, cuda=[Fake("cuda:0"), Fake("cuda:1")])
    with pytest.raises(ValueError, match=r"no device cuda:2, only cuda:0 \(a fake\); cuda:1"):
        Engine("cuda:2")


def test_gpu_names_the_default_cards(monkeypatch):
    install(
        monkeypatch, cuda=[Fake("cuda:0"), Fake("cuda:1")], opencl=[Fake("opencl:0"), software("opencl:1")]
    )
    with Engine("gpu") as both, Engine("GPU:1") as second:
        assert (names(both), names(second)) == (["cuda:0", "cuda:1"], ["cuda:1"])
    install(monkeypatch, opencl=[software("opencl:0")])
    with pytest.raises(DeviceError, match="no GPU is available"):
        Engine("gpu")


def test_a_long_job_starts_the_gpus_before_the_cpu_has_worked(monkeypatch):
    install(monkeypatch, cuda=[Fake("cuda:0")])
    with Engine(threads=1) as engine:
        engine.throttle(0)
        engine.solve(job(2**29))
        wait_until(lambda: names(engine) == ["cpu", "cuda:0"])


def test_cards_are_seen_on_the_bus_without_a_driver(tmp_path):
    for number, (kind, maker) in enumerate([("0x030200", NVIDIA), ("0x020000", INTEL), ("0x030000", 0x1234)]):
        (folder := tmp_path / f"sys/bus/pci/devices/{number}").mkdir(parents=True)
        (folder / "class").write_text(f"{kind}\n")
        (folder / "vendor").write_text(f"{maker:#x}\n")
    assert cards.makers_present(tmp_path) == {NVIDIA}
