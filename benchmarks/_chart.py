"""`python -m benchmarks._chart` draws docs/chart.svg from the ratios in docs/performance.md."""

import re
from collections.abc import Iterator
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
PANELS = ("CUDA on an H100", "One CPU thread")
_WIDTH, _LABELS, _BARS, _ROW = 450, 150, 170, 26


def _rows(page: str, title: str) -> Iterator[tuple[str, str, float]]:
    """The work, our rate and the ratio, from the first table under a heading."""
    table = re.search(rf"## {title}\n.*?\n\|---[^\n]*\n(.*?)\n\n", page, re.DOTALL)
    assert table, title
    for line in table[1].splitlines():
        work, rate, _, ratio, *_ = (cell.strip(" *") for cell in line.strip("|").split("|"))
        if ratio.endswith("x"):
            yield work, rate, float(ratio[:-1])


def _panel(left: int, title: str, rows: list[tuple[str, str, float]]) -> Iterator[str]:
    scale, start = _BARS / max(ratio for *_, ratio in rows), left + _LABELS
    yield f'<text x="{left + 12}" y="26" font-weight="600" font-size="14">{escape(title)}</text>'
    for k, (work, rate, ratio) in enumerate(rows):
        y, end = 44 + _ROW * k, start + ratio * scale
        yield f'<text x="{start - 8}" y="{y + 13}" text-anchor="end">{escape(work)}</text>'
        yield f'<rect x="{start}" y="{y}" width="{end - start:.0f}" height="18" rx="2" fill="#2f7de1"/>'
        grey = min(ratio, 1) * scale
        yield f'<rect x="{start}" y="{y}" width="{grey:.0f}" height="18" rx="2" fill="#b6c2d1"/>'
        label = f'<tspan font-weight="600">{ratio:g}&#215;</tspan> {rate}'
        yield f'<text x="{end + 6:.0f}" y="{y + 13}">{label}</text>'


def chart() -> str:
    page = (DOCS / "performance.md").read_text("utf-8")
    panels = {title: list(_rows(page, title)) for title in PANELS}
    width, height = _WIDTH * len(panels), 76 + _ROW * max(map(len, panels.values()))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
            ' font-family="system-ui, sans-serif" font-size="12" fill="#1c2430">',
            f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>',
            *(line for k, panel in enumerate(panels.items()) for line in _panel(k * _WIDTH, *panel)),
            f'<text x="12" y="{height - 12}" fill="#5b6675">Grey: the fastest peer. Blue: beyond it.</text>',
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    (DOCS / "chart.svg").write_text(chart(), "utf-8")
