"""Run searches on devices: slices, priorities, cancellation, checking, tuning, retirement, statistics."""

from powsmith.engine.engine import Engine, shared_engine
from powsmith.engine.queue import Queue
from powsmith.engine.search import Search
from powsmith.engine.worker import DeviceStats

__all__ = ["DeviceStats", "Engine", "Queue", "Search", "shared_engine"]
