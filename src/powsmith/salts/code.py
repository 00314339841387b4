"""Init code: hex, or what a compiler wrote, and the constructor's arguments.

A wrong byte gives a salt that deploys somewhere else, so whatever can be checked here is.
"""

import io
import json
import os
import re
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from powsmith.puzzles.evm import WORD, keccak
from powsmith.salts.values import Hex, read_bytes, read_call
from powsmith.text import hex_bytes, show_size

Code: TypeAlias = Hex | os.PathLike[str] | BinaryIO

_MOST_BYTES = 64 << 20  # An artifact may hold its syntax tree.


class _Contract(NamedTuple):
    code: bytes
    inputs: list[str] | None = None  # The types that its constructor takes, if an ABI says.


def _linked(text: str, what: str, libraries: list[str]) -> bytes:
    if placeholder := re.search("__[^_]\\S{37}", text):
        raise ValueError(
            f"{what} has unlinked libraries ({', '.join(libraries) or placeholder[0]}): "
            "deploy them, and build again with their addresses"
        )
    return hex_bytes("".join(text.split()), what)


def _from_artifact(artifact: Any, what: str) -> _Contract:
    """Foundry, solc and Remix keep the code and its links in an object, and Hardhat keeps them at the top."""
    try:
        bytecode = (artifact.get("evm") or artifact.get("data") or artifact)["bytecode"]
        holder, text = (artifact, bytecode) if isinstance(bytecode, str) else (bytecode, bytecode["object"])
        libraries = [name for names in holder.get("linkReferences", {}).values() for name in names]
        code = _linked(text, what, libraries)
        if "abi" not in artifact:
            return _Contract(code)
        constructors = [entry for entry in artifact["abi"] if entry.get("type") == "constructor"]
        return _Contract(code, [field["type"] for entry in constructors for field in entry["inputs"]])
    except (AttributeError, KeyError, TypeError):
        raise ValueError(
            f"{what} is no contract's artifact: give out/NAME.sol/NAME.json from Foundry, "
            "or artifacts/contracts/NAME.sol/NAME.json from Hardhat"
        ) from None


def _from_text(text: str, what: str) -> _Contract:
    try:
        content = json.loads(text) if text.lstrip().startswith(("{", "[", '"')) else text
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{what} is neither hex text nor JSON: {error}") from None
    is_hex = isinstance(content, str)
    contract = _Contract(_linked(content, what, [])) if is_hex else _from_artifact(content, what)
    if not contract.code:
        raise ValueError(f"{what} holds no code: it is empty, or of an interface or an abstract contract")
    return contract


def _from_stream(stream: BinaryIO, what: str) -> _Contract:
    data = stream.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise ValueError(f"{what} is over the limit of {show_size(_MOST_BYTES)}")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise ValueError(f"{what} is neither hex text nor JSON: {error}") from None
    return _from_text(text, what)


def _contract(source: Code) -> _Contract:
    if isinstance(source, os.PathLike):
        try:
            with Path(source).open("rb") as stream:
                return _from_stream(stream, os.fspath(source))
        except OSError as error:
            raise ValueError(
                f"cannot read the init code from {os.fspath(source)}: {error.strerror}"
            ) from None
    if isinstance(source, str):
        if not source.strip():
            raise ValueError("the init code is empty")
        if source.strip().lower() == "0x":  # Typed, so meant: one of EIP-1014's examples has no code.
            return _Contract(b"")
        return _from_text(source, "the init code")
    if isinstance(source, bytes | bytearray):
        return _Contract(bytes(source))
    if not isinstance(source, io.IOBase) or isinstance(source, io.TextIOBase):
        raise ValueError(
            f"the init code must be hex, bytes, a Path or a binary file, not {type(source).__name__}"
        )
    return _from_stream(source, "the init code")


def init_code(code: Code, constructor_args: Hex | None = None) -> bytes:
    """`code` is bytes; or hex or a compiler's artifact, as text or in a `Path` or a binary file.

    `constructor_args` are ABI-encoded, and an artifact whose constructor takes any must have them.
    """
    contract = _contract(code)
    arguments = b"" if constructor_args is None else read_call(constructor_args, "the constructor's input")
    if len(arguments) % WORD:
        raise ValueError(
            f"the constructor arguments are {len(arguments)} bytes, not whole words of 32: "
            "encode them with `cast abi-encode`, which adds no selector"
        )
    if contract.inputs == [] and arguments:
        raise ValueError("the constructor takes no arguments, but some were given")
    if contract.inputs and len(arguments) < WORD * len(contract.inputs):
        raise ValueError(
            f"the constructor takes ({','.join(contract.inputs)}), and its arguments are part of the "
            "address: give them all, encoded with `cast abi-encode`"
        )
    return contract.code + arguments


def code_hash(code: Code | None, constructor_args: Hex | None, given_hash: Hex | None) -> bytes:
    """The hash, however it was given. It is empty if none was."""
    stated = b"" if given_hash is None else read_bytes(given_hash, "the init code hash", WORD)
    if code is None:
        if constructor_args is not None:
            raise ValueError("constructor arguments need the init code itself; a hash must include them")
        return stated
    computed = keccak(init_code(code, constructor_args))
    if stated and stated != computed:
        raise ValueError(f"the init code's hash is 0x{computed.hex()}, not the one that was given")
    return computed
