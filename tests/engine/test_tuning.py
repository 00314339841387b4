"""Which form a race chooses, on a simulated card."""

from types import SimpleNamespace

import pytest

from powsmith.compiler.targets import Form
from powsmith.compiler.targets.portable import WgslTarget
from powsmith.engine import Engine, tuner
from tests.devices.support import program_of
from tests.engine.fakes import Fake, job

FORMS = [Form(threads=threads) for threads in (4, 8, 16)]


class ThreeForms(WgslTarget):
    def forms(self, kernel):
        return FORMS

    def variations(self, kernel, best):
        return []


@pytest.mark.parametrize("fastest", FORMS, ids=["first", "second", "third"])
@pytest.mark.parametrize("cold_heats", [0, 1, 2, 3])
def test_the_fastest_wins_on_a_card_whose_clocks_fell_while_it_compiled(
    fastest, cold_heats, monkeypatch, tmp_path
):
    heats, device = [], Fake()

    def heat(_, program, threads):
        heats.append(program)
        return (1.04 if program.form == fastest else 1) * (0.8 if len(heats) <= cold_heats else 1)

    device.target = ThreeForms(software=True, threads=4, warp=4)
    monkeypatch.setenv("POWSMITH_CACHE", str(tmp_path))
    monkeypatch.setattr(tuner.Race, "_heat", heat)
    monkeypatch.setattr(tuner, "time", SimpleNamespace(monotonic=lambda: 0.1 * len(heats)))
    with Engine([device]) as engine:
        engine.warm(job())
        assert program_of(engine, job()).form == fastest
