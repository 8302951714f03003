"""fastText's lines, in which each word that starts with `__label__` is a label."""

import json
import re
from collections.abc import Iterable

from sacin.data.grids import Rows

LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def parse_fasttext(lines: Iterable[str]) -> Rows:
    """A line's several labels become a JSON array, which makes the task multi-label."""
    yield ["text", "label"]
    for line in lines:
        labels = LABEL.findall(line)
        cell = json.dumps(labels, ensure_ascii=False) if labels[1:] else "".join(labels)
        yield [LABEL.sub("", line).strip(), cell]
