"""What one input is: a text, several that are joined into one, or a pair."""

from collections.abc import Iterable
from typing import NamedTuple


class Shape(NamedTuple):
    columns: list[str]
    is_joined: bool = False

    @property
    def is_pair(self) -> bool:
        return len(self.columns) == 2 and not self.is_joined

    def in_words(self) -> str:
        names = " and ".join(self.columns)
        if self.is_joined:
            return f"one text (joined from {names})"
        return f"{'a pair of texts' if self.is_pair else 'one text'} ({names})"


def joined(parts: Iterable[str]) -> str:
    return "\n".join(filter(None, map(str.strip, parts)))
