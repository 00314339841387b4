"""Drivers: discover, allocate, load an artifact, start, wait. They know no puzzle."""

from powsmith.devices.base import Device, Fleet, Module, Run

__all__ = ["Device", "Fleet", "Module", "Run"]
