"""Work that has been found: the recently used in memory, and more in the store.

Work is hashed again each time that it is recalled, so nothing that is stored can make an answer wrong.
"""

from collections import OrderedDict
from collections.abc import Iterable

from powsmith.nano.server.store import Store
from powsmith.puzzles import nano as puzzle

_WORTH_STORING = 0xFFFF000000000000  # Easier work is found in under a millisecond.


class Cache:
    def __init__(self, size: int, store: Store, stored: Iterable[tuple[bytes, int]]) -> None:
        self._size, self._store = size, store
        self._works = OrderedDict(stored)  # Least recently used first.

    def __len__(self) -> int:
        return len(self._works)

    def recall(self, root: bytes, threshold: int, precached: bool = False) -> int | None:
        """Work that reaches `threshold`. If it is to be `precached`, it is kept as such from now on."""
        work = self._works.get(root)
        if work is None or puzzle.value(root, work) < threshold:
            # Another server may have found it, or it may have been pushed out of memory.
            work = self._store.look_up(root) if precached or threshold >= _WORTH_STORING else None
            if work is None or puzzle.value(root, work) < threshold:
                return None
        self._keep(root, work)
        if precached:
            self._store.save(root, work, precached)
        return work

    def remember(self, root: bytes, work: int, threshold: int, precached: bool) -> None:
        # A search runs only for a threshold that the cached work misses, so this work is the better one.
        self._keep(root, work)
        if precached or threshold >= _WORTH_STORING:
            self._store.save(root, work, precached)

    def forget(self, root: bytes) -> None:
        """Undo a `remember` of just now."""
        self._works.pop(root, None)
        self._store.unsave(root)

    def _keep(self, root: bytes, work: int) -> None:
        self._works[root] = work
        self._works.move_to_end(root)
        if len(self._works) > self._size:
            self._works.popitem(last=False)
