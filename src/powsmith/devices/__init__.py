"""Devices: discover, compile, cache, tune, launch. They run any puzzle and know none."""

from powsmith.devices.base import Device, Fleet, Launch, Limits, Outcome, Program, Slice

__all__ = ["Device", "Fleet", "Launch", "Limits", "Outcome", "Program", "Slice"]
