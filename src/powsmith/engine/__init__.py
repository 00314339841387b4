"""Run searches on devices: slices, priorities, cancellation, checking, retirement, statistics."""

from powsmith.engine.driver import DeviceStats
from powsmith.engine.engine import INLINE_HASHES, Engine, shared_engine
from powsmith.engine.search import Search

__all__ = ["INLINE_HASHES", "DeviceStats", "Engine", "Search", "shared_engine"]
