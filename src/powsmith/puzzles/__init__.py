"""Puzzles: what is hashed, which nonces there are, and how the host checks a find. One file each."""

from powsmith.puzzles.base import Attempt, Job, Puzzle, Solution

__all__ = ["Attempt", "Job", "Puzzle", "Solution"]
