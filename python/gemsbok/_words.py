"""The routes of `wordcount`."""

import os
from collections.abc import Iterable
from typing import Unpack

from ._frames import FilePath
from ._routes import Routes, UploadOptions, WriteOptions
from ._values import as_list, segment, text


def encode_lines(lines: object) -> bytes:
    return "".join(f"{text(line)}\n" for line in as_list(lines)).encode()


class Words(Routes):
    def add_lines(self, lines: Iterable[str] | FilePath, **options: Unpack[UploadOptions]) -> int:
        """Adds lines of text, or the file at a path, and returns the number stored."""
        if isinstance(lines, str | os.PathLike):
            return self._upload("/add", lines, None, **options)
        return self._write("POST", "/add", encode_lines(lines), is_slow=True, **options)

    def add_line(self, line: str, **options: Unpack[WriteOptions]) -> None:
        """Adds one line of text."""
        self._write("POST", f"/add/{segment(line, 'a line')}", **options)

    def word_counts(self) -> dict[str, int]:
        """For every word, the number of distinct words that share a line with it."""
        return dict(self._http.get("/distinct"))

    def word_count(self, word: str) -> int:
        """The number of distinct words that share a line with this one."""
        return int(self._http.get(f"/distinct/{segment(word, 'a word')}"))
