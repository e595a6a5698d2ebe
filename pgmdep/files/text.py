"""A file's bytes as text, and a line as words."""

import codecs
import re
from pathlib import Path

# In order. A byte-order mark comes before all of them, and the last accepts any bytes.
_ENCODINGS = ("utf-8", "cp1252", "iso-8859-1")


def encoding_of(data: bytes) -> str:
    """The first of the usual encodings that fits."""
    if data.isascii():
        return "utf-8"
    from bs4 import UnicodeDammit

    return str(UnicodeDammit(data, user_encodings=_ENCODINGS).original_encoding)


def read_utf8(path: Path, encoding: str | None) -> bytes:
    """A text file in UTF-8, without a byte-order mark. Large tables stay bytes, which Arrow reads in place."""
    data = path.read_bytes()
    if encoding is None and data.isascii():
        return data
    return data.decode(encoding or encoding_of(data)).encode().removeprefix(codecs.BOM_UTF8)


def words_of(line: str, separators: str = "") -> list[str]:
    """Split at white space and any further separators. A phrase in double quotes is one word."""
    return [quoted or bare for quoted, bare in re.findall(rf'"([^"]*)"|([^\s{separators}]+)', line)]
