import asyncio
from pathlib import Path

import pytest

from powsmith.net import Lines, TooLarge, back_off, read_body, read_file, read_text


def test_a_file_is_read_up_to_its_limit(tmp_path):
    (path := tmp_path / "file").write_bytes(b"\xef\xbb\xbfword")
    assert read_text(path, 7) == "word"
    with pytest.raises(TooLarge, match="file is over the limit"):
        read_file(path, 6)


@pytest.mark.skipif(not Path("/dev/zero").exists(), reason="needs an endless file")
def test_an_endless_file_is_refused():
    with pytest.raises(TooLarge):
        read_file(Path("/dev/zero"), 1 << 20)


def test_utf_16_is_named(tmp_path):
    (path := tmp_path / "file").write_text("word", "utf-16")
    with pytest.raises(ValueError, match="UTF-16"):
        read_text(path, 100)


def test_a_body_is_refused_before_its_end():
    async def read(size, ends):
        stream = asyncio.StreamReader()
        stream.feed_data(bytes(size))
        if ends:
            stream.feed_eof()
        return await read_body(stream, 100_000)

    assert asyncio.run(read(100_000, ends=True)) == bytes(100_000)
    with pytest.raises(TooLarge, match="the reply"):
        asyncio.run(read(100_001, ends=False))


def test_lines_arrive_in_any_pieces_up_to_their_limit():
    lines = Lines(3)
    assert [lines.feed(piece) for piece in (b"a", b"bc\n\nd", b"\nefg")] == [[], [b"abc", b""], [b"d"]]
    with pytest.raises(TooLarge):
        lines.feed(b"h")


@pytest.mark.parametrize(("failures", "most"), [(0, 0), (1, 0.5), (3, 2), (10**6, 30)])
def test_back_off_doubles_up_to_its_limit(failures, most):
    assert 0.8 * most <= back_off(failures, 0.5, 30) <= most
