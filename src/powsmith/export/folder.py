"""Write files into a folder that may hold someone's own. A list of checksums tells ours from theirs."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from powsmith.net import read_file
from powsmith.text import printable

CHECKSUMS = ".powsmith.sha256"
_LARGEST = 64 << 20  # Far more than any file of ours.


def _entry(name: str, text: str) -> str:
    return f"{hashlib.sha256(text.encode()).hexdigest()}  {name}"


def _text(path: Path) -> str:
    """As text, since git may have changed the line ends."""
    return read_file(path, _LARGEST).decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        partial.write_bytes(text.encode())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_ours(directory: Path) -> None:
    """The folder must be new, or one of ours. A build there would also make files that no list has."""
    if not directory.is_dir() or (directory / CHECKSUMS).is_file():
        return
    if theirs := sorted(path.name for path in directory.iterdir() if not path.name.startswith(".")):
        some = ", ".join(theirs[:3]) + (" and more" if len(theirs) > 3 else "")
        message = f"{directory} has other files ({some}), so nothing was written: choose a new folder"
        raise ValueError(printable(message))


def update(directory: Path, files: Mapping[str, str]) -> list[Path]:
    """Nothing is written unless every file in the way is one that was written here and not edited since."""
    shown, record = printable(str(directory)), directory / CHECKSUMS
    entries = [_entry(name, text) for name, text in files.items()]
    earlier = _text(record).splitlines() if record.is_file() else []
    ours = {*entries, *earlier}

    for parent in sorted({parent for name in files for parent in (directory / name).parents}):
        if os.path.lexists(parent) and not parent.is_dir():
            raise ValueError(f"{printable(str(parent))} is not a folder")
    theirs = [
        name
        for name in files
        if os.path.lexists(path := directory / name)
        and not (path.is_file() and _entry(name, _text(path)) in ours)
    ]
    if theirs:
        raise ValueError(
            f"{shown} has its own or edited {', '.join(theirs)}, so nothing was written: "
            "choose a new folder, or move those away"
        )

    if not os.path.lexists(record):  # So that the folder is ours even if this is interrupted.
        _replace(record, "")
    for name, text in files.items():
        _replace(directory / name, text)
    # An earlier export's other files stay, and a later one may have to replace them.
    others = [entry for entry in earlier if (name := entry.partition("  ")[2]) and name not in files]
    # Last, so that after an interruption each file is still known: by the old list, or as the new text.
    _replace(record, "\n".join(entries + others) + "\n")
    return [directory / name for name in files]
