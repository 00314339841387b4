"""A service's settings: flags override the environment, which overrides a TOML file.

The settings are a frozen `msgspec.Struct` with `rename="kebab"`. Each field is a long flag, a key of the file
and, after a prefix, a variable. A field that is a tuple may be repeated. A service reads the three layers,
merges them by its own rules, and ends with `checked`.
"""

import difflib
import json
import re
import tomllib
import typing
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from powsmith.net.reading import read_text
from powsmith.text import printable

MAX_FILE = 4 << 20
_WINDOWS_PATHS = "in TOML, a path with backslashes goes in 'single quotes'"

S = TypeVar("S", bound=msgspec.Struct)
Layer = dict[str, Any]  # What one place says, by the options' long names.
# For options that people write in their own way, such as `10m`: text in, value out, or `ValueError`.
Readers = Mapping[str, Callable[[str], object]]


def variable(environment: Mapping[str, str], name: str) -> str:
    """Its value, or "". Docker's `--env-file` leaves the quotes on, and a shell a BOM or a CR."""
    text = environment.get(name, "").removeprefix("\ufeff").strip()
    return text[1:-1] if re.fullmatch(r"'[^']*'|\"[^\"]*\"", text) else text


def path_in(folder: Path, name: str) -> str:
    """A path from a file in `folder`, to which it is relative. An empty one stays so."""
    if re.search(r"[\b\t\n\f\r]", name):
        raise ValueError(f"the path '{printable(name)}' has a control character: {_WINDOWS_PATHS}")
    return name and str(folder / Path(name).expanduser())


def from_flags(shape: type[S], flags: Mapping[str, object], readers: Readers | None = None) -> Layer:
    """A flag that was not given is None, or has no values."""
    given = {name: value for name, value in flags.items() if value not in (None, (), [])}
    return _layer(shape, given, readers, lambda name: f"--{name}")


def from_environment(
    shape: type[S], environment: Mapping[str, str], prefix: str, readers: Readers | None = None
) -> Layer:
    """Commas separate the values of an option that repeats. An empty variable is not set.

    A variable that names no option is left alone: container platforms make such names by themselves.
    """

    def spelt(name: str) -> str:
        return prefix + name.upper().replace("-", "_")

    options, given = _options(shape), dict[str, object]()
    for name in _spellings(options):
        if text := variable(environment, spelt(name)):
            given[name] = [part.strip() for part in text.split(",")] if _repeats(options.get(name)) else text
    return _layer(shape, given, readers, spelt)


def from_file(
    shape: type[S],
    file: Path,
    readers: Readers | None = None,
    from_json: Callable[[dict[str, Any]], Layer] | None = None,
) -> Layer:
    """`from_json` translates another program's file. Without it, JSON is refused with advice."""
    try:
        text = read_text(file, MAX_FILE)
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None
    try:
        if not text.lstrip().startswith("{"):
            given = tomllib.loads(text)
        elif from_json:
            given = from_json(json.loads(text))
        else:
            raise ValueError('this is JSON, not TOML: write one option a line, as name = "value"')
        return _layer(shape, given, readers, str)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{file} is not valid TOML: {error}; {_toml_advice(text)}") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"{file} is not valid JSON: {error}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file}: {error}") from None


def _toml_advice(text: str) -> str:
    """The parser says where, but seldom why."""
    if lookalike := re.search("[\xa0\u2018\u2019\u201c\u201d]", text):
        return f"it has a {unicodedata.name(lookalike[0]).lower()}, as word processors and web pages write"
    return _WINDOWS_PATHS if "\\" in text else 'write one option a line, as name = "value"'


def checked(shape: type[S], values: Layer, spell: Callable[[str], str] = str) -> S:
    """Errors name the option, as `spell` writes it, and never the value, which may be a password."""
    try:
        return msgspec.convert(values, shape, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        raise ValueError(f"{spell(where.rstrip('`'))}: {problem}" if where else problem) from None


def long_name(key: str) -> str:
    return key.strip("-_ ").lower().replace("_", "-")


def _options(shape: type[S]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(shape)}


def _repeats(kind: object) -> bool:
    return typing.get_origin(kind) is tuple


def _spellings(options: Mapping[str, object]) -> list[str]:
    return [*options, *(f"no-{name}" for name, kind in options.items() if kind is bool)]


def _layer(
    shape: type[S], given: Mapping[str, object], readers: Readers | None, spell: Callable[[str], str]
) -> Layer:
    options, values = _options(shape), Layer()
    for key, value in given.items():
        name = long_name(key)
        if name not in _spellings(options):
            raise ValueError(_no_such_option(name, _spellings(options), spell))
        try:
            if name not in options:
                name, value = name.removeprefix("no-"), not msgspec.convert(value, bool, strict=False)
            elif readers and name in readers and isinstance(value, str):
                value = readers[name](value)
        except ValueError as error:
            raise ValueError(f"{spell(long_name(key))}: {error}") from None
        values[name] = [value] if _repeats(options[name]) and not isinstance(value, list | tuple) else value
    checked(shape, values, spell)
    return values


def _no_such_option(name: str, known: Iterable[str], spell: Callable[[str], str]) -> str:
    known = list(known)
    longer = [option for option in known if re.match(rf"{re.escape(name)}\b", option)]
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.66) or longer
    advice = f"; did you mean `{spell(close[0])}`?" if close else ""
    return f"there is no option `{printable(spell(name), 60)}`{advice}"
