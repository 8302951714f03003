"""Hands results from the worker threads to the event loop."""

import asyncio
from collections import deque
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


class Relay:
    """Like `asyncio.wrap_future`, but wakes the loop once for a batch, not for each request."""

    def __init__(self) -> None:
        self._done = deque[asyncio.Future[None]]()
        self._is_waking = False

    async def wait(self, future: Future[Result]) -> Result:
        waiter = asyncio.get_running_loop().create_future()
        future.add_done_callback(lambda _: self._post(waiter))
        await waiter
        return future.result()

    def _post(self, waiter: asyncio.Future[None]) -> None:
        self._done.append(waiter)
        if not self._is_waking:
            self._is_waking = True
            waiter.get_loop().call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_waking = False  # first, so that a result posted meanwhile is never missed
        while self._done:
            if not (waiter := self._done.popleft()).cancelled():
                waiter.set_result(None)
