"""A side in a process of its own, where no other side's threads or memory count against it."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from sides import Side

from sacin.runtime.tokens import Text

_SETTLE_SECONDS = 0.2  # idle threads spin for a while, and would slow the next turn


class Turn(NamedTuple):
    classes: list[int]
    seconds: list[float]  # of each call
    peak_bytes: int  # of the process so far


class Apart:
    def __init__(self, side: Side) -> None:
        command = [sys.executable, __file__, json.dumps(side)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._name, self._process = side.name, subprocess.Popen(command, text=True, **pipes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._process.communicate()

    def classify(self, *calls: Sequence[Text]) -> Turn:
        print(json.dumps(calls), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise SystemExit(f"{self._name} failed")
        time.sleep(_SETTLE_SECONDS)
        return Turn(*json.loads(line))


def peak_bytes(process: int | str = "self") -> int:
    """On Linux. Unlike getrusage's, this figure owes nothing to the parent process."""
    status = Path(f"/proc/{process}/status").read_text()
    found = re.search(r"VmHWM:\s*(\d+)", status)
    return 1024 * int(found[1]) if found else 0  # it has just ended


def _serve(side: Side) -> None:
    classify = side.open()
    for line in sys.stdin:
        classes, seconds = [], []
        for call in json.loads(line):
            texts = [text if isinstance(text, str) else tuple(text) for text in call]
            started = time.perf_counter()
            classes += classify(texts)
            seconds.append(time.perf_counter() - started)
        print(json.dumps(Turn(classes, seconds, peak_bytes())), flush=True)


if __name__ == "__main__":
    _serve(Side(*json.loads(sys.argv[1])))
