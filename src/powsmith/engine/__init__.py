"""Run searches on devices: slices, priorities, cancellation, checking, retirement, statistics."""

from powsmith.engine.driver import DeviceStats
from powsmith.engine.engine import Engine, shared_engine
from powsmith.engine.search import Search

__all__ = ["DeviceStats", "Engine", "Search", "shared_engine"]
