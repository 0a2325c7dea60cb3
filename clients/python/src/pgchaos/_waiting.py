"""Waiting for a request that must not be abandoned, and for what sends no answer."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import timedelta
from threading import Thread
from typing import TypeVar

from ._options import seconds

T = TypeVar("T")

_POLL_INTERVAL = 0.05


def comes_true(condition: Callable[[], bool], timeout: float | timedelta) -> bool:
    deadline = time.monotonic() + seconds(timeout)
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_INTERVAL)
    return True


def despite_interrupt(work: Callable[[], T]) -> T:
    """Holds back one exception from a signal handler, such as Ctrl-C, until `work` is done."""
    future = _in_thread(work)
    try:
        return future.result()
    finally:
        wait([future])


async def despite_cancellation(work: Callable[[], T]) -> T:
    """Runs `work` off the event loop, and holds back any cancellation until it is done."""
    future = asyncio.wrap_future(_in_thread(work))
    cancellation = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from future.exception()
    return future.result()


def _in_thread(work: Callable[[], T]) -> Future[T]:
    """Not in a pool: the loop's may be full of threads that wait for a stalled database, and none
    takes work once the main thread has ended."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 (the future raises it again)
            future.set_exception(error)

    Thread(target=run, name="pgchaos").start()
    return future
