"""The sources' tallies as lines for the live view, as metrics and as JSON."""

from collections import Counter
from collections.abc import Sequence

from powsmith.mining import headers
from powsmith.mining.work import Result, Source, State, Tally, Verdict
from powsmith.monitor import Metrics, Monitor
from powsmith.text import show_rate


def total(sources: Sequence[Source]) -> Tally:
    tallies = [source.tally for source in sources]
    return Tally(
        shares=sum((tally.shares for tally in tallies), Counter()),
        blocks=sum(tally.blocks for tally in tallies),
        accepted_difficulty=sum(tally.accepted_difficulty for tally in tallies),
        accepted_hashes=sum(tally.accepted_hashes for tally in tallies),
        best_share=max(tally.best_share for tally in tallies),
    )


def fields(sources: Sequence[Source], elapsed: float) -> dict[str, str]:
    whole = total(sources)
    verdicts = ", ".join(f"{whole.shares[verdict]:,} {verdict}" for verdict in Verdict)
    lines = {}
    if any(source.endpoint.is_pool for source in sources):
        lines["Shares"] = verdicts
        if whole.accepted_hashes and elapsed:
            lines["Rate by shares"] = show_rate(whole.accepted_hashes / elapsed)
        if whole.best_share:
            lines["Best share"] = f"{whole.best_share:.6g}"
        if whole.blocks:
            lines["Blocks"] = f"{whole.blocks:,}"
    else:
        lines["Blocks"] = verdicts
    for number, source in enumerate(sources, 1):
        label = ("Pool" if source.endpoint.is_pool else "Node") + (f" {number}" if len(sources) > 1 else "")
        lines[label] = f"{source.endpoint} {_state(source.tally)}"
    return lines


def _state(tally: Tally) -> str:
    if tally.state is State.MINING:
        return f"{tally.state} at difficulty {tally.difficulty:.6g}"
    return f"{tally.state}: {tally.failure}" if tally.state is State.DOWN else tally.state


def add_metrics(metrics: Metrics, sources: Sequence[Source]) -> None:
    named = {f"{number} {source.endpoint}": source.tally for number, source in enumerate(sources, 1)}
    metrics.counter(
        "shares",
        "Shares, or when mining solo blocks, by verdict.",
        lambda: {verdict.value: total(sources).shares[verdict] for verdict in Verdict},
        "verdict",
    )
    metrics.counter(
        "accepted_hashes",
        "The hashes that accepted shares stand for.",
        lambda: total(sources).accepted_hashes,
    )
    metrics.counter("blocks", "Blocks found and accepted.", lambda: total(sources).blocks)
    metrics.gauge("best_share", "The highest difficulty that a share met.", lambda: total(sources).best_share)
    metrics.gauge(
        "server_active",
        "1 for the pool or node whose work is being mined.",
        lambda: {name: tally.state is State.MINING for name, tally in named.items()},
        "server",
    )
    metrics.gauge(
        "difficulty",
        "The difficulty of each server's latest work.",
        lambda: {name: tally.difficulty for name, tally in named.items()},
        "server",
    )


def outcome(source: Source, result: Result) -> dict[str, object]:
    verdict, reason, share, target, block = result
    return {
        "event": "share" if source.endpoint.is_pool else "block",
        "server": str(source.endpoint),
        "verdict": verdict,
        "reason": reason or None,
        "difficulty": headers.difficulty_of(target, source.tally.unit),
        "difficulty_met": headers.difficulty_of(share.value, source.tally.unit),
        "header": share.header.hex(),
        **(block._asdict() if block else {}),
    }


def summary(sources: Sequence[Source], monitor: Monitor) -> dict[str, object]:
    whole = total(sources)
    return {
        **{verdict.value: whole.shares[verdict] for verdict in Verdict},
        "blocks": whole.blocks,
        "best_share": whole.best_share,
        "hashes": monitor.hashes,
        "seconds": monitor.elapsed,
        "hashes_per_second": monitor.average,
    }
