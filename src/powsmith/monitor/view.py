"""The live view. Every string becomes a `Text` through `printable`, so none is markup or an escape."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta

from rich.console import Console, Group, RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from powsmith.monitor import terminal
from powsmith.monitor.meter import Reading
from powsmith.text import printable, show_rate

_BARS, _ASCII_BARS = " ▁▂▃▄▅▆▇█", " .:-=+*%#"
_STYLES = {"working": "green", "starting": "dim", "idle": "yellow", "cooling": "yellow"}


def sparkline(rates: Sequence[float], bars: str = _BARS) -> str:
    """Scaled from zero, so that a steady rate looks steady. Only no work at all is blank."""
    top = max(rates, default=0)
    return "".join(bars[max(1, round(rate / top * (len(bars) - 1))) if rate else 0] for rate in rates)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _devices(console: Console, readings: Sequence[Reading]) -> Table:
    bars = _ASCII_BARS if console.options.ascii_only else _BARS
    length = max(4, min(30, console.width // 6))
    table = Table(box=None, pad_edge=False, expand=True, header_style="dim")
    table.add_column("Device", no_wrap=True)
    table.add_column("Rate", justify="right", no_wrap=True, min_width=9)
    table.add_column("", no_wrap=True, width=length)
    table.add_column("Temp", justify="right", no_wrap=True)
    table.add_column("Errors", justify="right", no_wrap=True)
    table.add_column("State", ratio=1)
    for reading in readings:
        state = _text(reading.state, _STYLES.get(reading.state, "red"))
        if reading.retired is None:
            state = Text.assemble(state, "  ", _text(reading.description, "dim"))
            state.no_wrap, state.overflow = True, "crop"
        table.add_row(
            _text(reading.name),
            _text(show_rate(reading.rate) if reading.rate else "-", "bold"),
            Text(sparkline(reading.history[-length:], bars), "cyan"),
            Text("-" if reading.temperature is None else f"{reading.temperature:.0f} C"),
            Text(str(reading.errors), "red" if reading.errors else ""),
            state,
        )
    if len(readings) > 1:
        table.add_row("total", Text(show_rate(sum(reading.rate for reading in readings)), "bold"))
    return table


def render(
    console: Console,
    title: str,
    elapsed: float,
    readings: Sequence[Reading],
    fields: Mapping[str, str],
    hint: str = "",
) -> RenderableType:
    lines = Table.grid(padding=(0, 2))
    lines.add_column(style="dim", no_wrap=True)
    lines.add_column(overflow="fold")
    for label, text in fields.items():
        lines.add_row(_text(label), _text(text))
    heading = _text(f"{title}  {timedelta(seconds=int(elapsed))}", "bold")
    if hint:
        heading.append(f"  {hint}", "not bold dim")
    return Group(Rule(heading, style="dim", align="left"), _devices(console, readings), Text(), lines)


@contextlib.contextmanager
def live_view(title: str) -> Iterator[Callable[[float, Sequence[Reading], Mapping[str, str]], None]]:
    """Yield a function that updates the view, which stays at the foot of the terminal below the log."""
    with terminal.footer() as footer:
        console = Console(file=footer.screen, legacy_windows=False)

        def update(elapsed: float, readings: Sequence[Reading], fields: Mapping[str, str]) -> None:
            def lines(width: int, keys: bool) -> list[str]:
                console.width = width
                with console.capture() as captured:
                    console.print(
                        render(console, title, elapsed, readings, fields, "q quits" if keys else "")
                    )
                return [line.rstrip() for line in captured.get().splitlines()]

            footer.show(lines)

        yield update
