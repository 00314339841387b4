"""What a running miner shows: the fields of the live view, its JSON, and its metrics."""

from powsmith.monitor import Metrics, Monitor
from powsmith.text import show_duration
from powsmith.webcash.client import show_skew
from powsmith.webcash.journal import Entry
from powsmith.webcash.miner import Miner
from powsmith.webcash.tokens import UNITS, show_amount


def _seconds_to_a_coin(miner: Miner, monitor: Monitor) -> float | None:
    target = miner.settler.server.target
    return 2.0**target.bits / monitor.rate if target and monitor.rate and not miner.paused else None


def fields(miner: Miner, monitor: Monitor) -> dict[str, str]:
    settler = miner.settler
    server, outcomes = settler.server, settler.outcomes
    counts = {
        "found": miner.found,
        "credited": outcomes["credited"],
        "waiting": len(settler.journal.in_flight),
        "set aside": outcomes["set_aside"],
        "lost": outcomes["lost"],
    }
    shown = {
        "Balance": f"e{show_amount(settler.wallet.contents.balance)} (e{show_amount(settler.earned)} new)",
        "Solutions": ", ".join(f"{n} {name}" for name, n in counts.items() if n or name == "found"),
    }
    if server.target:
        shown["Target"] = f"{server.target.bits} bits for e{show_amount(server.target.keep)}"
    if seconds := _seconds_to_a_coin(miner, monitor):
        shown["Next coin"] = f"{show_duration(seconds)} on average"
    if miner.paused not in (None, "stopped"):
        shown["Paused"] = str(miner.paused)
    if server.skew:
        shown["Server's clock"] = show_skew(server.skew)
    return shown


def outcome(miner: Miner, name: str, entry: Entry) -> dict[str, object]:
    balance = show_amount(miner.settler.wallet.contents.balance)
    reason = {"reason": entry.set_aside} if entry.set_aside else {}
    return {"event": name, "amount": show_amount(entry.token.units), "balance": balance, **reason}


def summary(miner: Miner) -> dict[str, object]:
    settler = miner.settler
    return {
        "found": miner.found,
        **settler.outcomes,
        "waiting": len(settler.journal.in_flight),
        "earned": show_amount(settler.earned),
        "balance": show_amount(settler.wallet.contents.balance),
    }


def add_metrics(metrics: Metrics, miner: Miner, monitor: Monitor) -> None:
    settler = miner.settler
    server = settler.server
    metrics.counter("webcash_solutions_found", "Solutions found.", lambda: miner.found)
    metrics.counter("webcash_solutions", "Solutions by how they ended.", lambda: settler.outcomes, "outcome")
    metrics.counter("webcash_earned", "Webcash credited.", lambda: settler.earned / UNITS)
    metrics.gauge(
        "webcash_balance", "Webcash in the wallet.", lambda: settler.wallet.contents.balance / UNITS
    )
    metrics.gauge("webcash_solutions_waiting", "Solutions in flight.", lambda: len(settler.journal.in_flight))
    metrics.gauge(
        "webcash_difficulty_bits", "The target.", lambda: server.target.bits if server.target else None
    )
    metrics.gauge("webcash_next_coin_seconds", "Mean wait.", lambda: _seconds_to_a_coin(miner, monitor))
    metrics.gauge("webcash_paused", "1 while not hashing.", lambda: miner.paused is not None)
    metrics.gauge("webcash_clock_skew_seconds", "The server's clock less ours.", lambda: server.skew)
