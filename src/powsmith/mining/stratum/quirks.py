"""What a pool has shown of its ways. This outlives a session, so that the next need not find out again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Extra(NamedTuple):
    """A request that mining can do without."""

    method: str
    after_login: bool

    def __str__(self) -> str:
        return f"{self.method} {'after' if self.after_login else 'before'} the login"


EXTRANONCE = Extra("mining.extranonce.subscribe", True)


@dataclass
class Quirks:
    shunned: set[Extra] = field(default_factory=set)  # The pool seems to hang up on these.
    difficulty_at_once: bool = False  # A higher difficulty binds jobs that were sent before it.
    wants_job_bits: bool | None = None  # Whether a share's version bits repeat the job's own; None: no sign.

    def blame(self, unanswered: Sequence[Extra]) -> Extra | None:
        """The pool hung up during the handshake. Return the request that the next session leaves out."""
        if not unanswered:  # So leaving things out has not helped.
            self.shunned.clear()
            return None
        suspects = {extra.method for extra in self.shunned}
        blamed = next((extra for extra in unanswered if extra.method in suspects), unanswered[-1])
        self.shunned.add(blamed)
        return blamed

    def pardon(self) -> None:
        """After a good session. The blame may have been chance, and only one request is free to omit."""
        self.shunned &= {EXTRANONCE}
