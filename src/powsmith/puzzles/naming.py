"""`FILE.py:NAME` and `module:NAME`: a value in the user's own code."""

import importlib
import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any


def split(text: str) -> tuple[str, str] | None:
    """The place and the name, if the text has that shape. The last colon counts: a drive has one too."""
    place, _, name = text.strip().rpartition(":")
    is_place = _is_file(place) or all(part.isidentifier() for part in place.split("."))
    return (place, name) if is_place and name.isidentifier() else None


def _is_file(place: str) -> bool:
    return place.lower().endswith(".py")


def names_in(place: str) -> dict[str, Any]:
    """Run the file, or import the module, and give all that it defines. Any failure is one `ValueError`."""
    path = Path(place).expanduser()
    if _is_file(place) and not path.is_file():
        raise ValueError(f"there is no file {place}")
    # A file's neighbours can be imported, as under `python FILE.py`. They go last, to hide no library.
    folder = str(path.resolve().parent if _is_file(place) else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        with redirect_stdout(sys.stderr):  # What it prints is no result of ours.
            return runpy.run_path(str(path)) if _is_file(place) else vars(importlib.import_module(place))
    except SystemExit:
        raise ValueError(f'{place} exits when loaded: put that under `if __name__ == "__main__":`') from None
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise ValueError(f"{place!a} is no built-in algorithm, and no module has that name") from None
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f", line {frame.lineno}," for frame in frames if frame.name == "<module>"), "")
        raise ValueError(f"{place}{line} raised {type(error).__name__}: {error}") from error


def value(place: str, name: str, *kinds: type) -> Any:
    """What has that name there. It must be of one of the kinds."""
    names = names_in(place)
    if isinstance(names.get(name), kinds):
        return names[name]
    usable = [other for other, value in names.items() if isinstance(value, kinds)]
    fault = (
        f"{name} in {place} is a {type(names[name]).__name__}" if name in names else f"{place} has no {name}"
    )
    raise ValueError(f"{fault}: name a {kinds[0].__name__}" + (f", such as {usable[0]}" if usable else ""))
