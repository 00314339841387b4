"""Kernels as values: a puzzle, a kind of condition, a target and a form make an `Artifact`.

`recipe` is the one way to build it, `cache` the one place where it is kept, `plan` fits a scratchpad into a
device's memory, and `launch` lays out a launch. Nothing here knows any driver.
"""
