"""The threads for what must not block its caller, and the event loop for callers that have none.

All are daemons: nothing can stop a plain function that a cancelled script has left behind, and the
process must be able to end all the same. That rules out `ThreadPoolExecutor`.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
import queue
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ._native import Evaluation

T = TypeVar("T")

_IDLE_SECONDS = 5.0

# The tasks whose cancellation came too late for their work, and is yet to reach them.
_to_be_cancelled: set[asyncio.Task[Any]] = set()


class _Threads:
    """As many threads as there are jobs, since any job may be waiting for another."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting_loop = threading.Lock()

    def start(self, job: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="manyworlds", daemon=True).start()
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                # Otherwise a job is on its way to this thread.
                if self._idle.acquire(blocking=False):
                    return
            else:
                self._idle.release()

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._starting_loop:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="manyworlds-loop", daemon=True).start()
            return self._loop


_threads = _Threads()
os.register_at_fork(after_in_child=_threads.reset)


def background_loop() -> asyncio.AbstractEventLoop:
    """The event loop of the `async` capabilities that a blocking evaluation calls."""
    return _threads.loop()


def in_thread(function: Callable[..., T], *args: object) -> Future[T]:
    """Calls `function` on another thread, in a copy of this context."""
    future: Future[T] = Future()
    context = contextvars.copy_context()

    def job() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(context.run(function, *args))
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)

    _threads.start(job)
    return future


def _call_unless_closed(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    with contextlib.suppress(RuntimeError):
        loop.call_soon_threadsafe(callback)


def on_loop(awaitable: Awaitable[Any], loop: asyncio.AbstractEventLoop) -> Future[Any]:
    """Awaits in a task of `loop`, in a copy of this context. Cancelling the future cancels the task."""
    future: Future[Any] = Future()

    async def job() -> None:
        try:
            result = await awaitable
        except BaseException as error:  # noqa: BLE001
            # An exit or an interrupt is for the script's caller, and would otherwise stop the loop.
            if future.set_running_or_notify_cancel():
                was_cancelled = isinstance(error, asyncio.CancelledError)
                future.set_exception(RuntimeError("its task was cancelled") if was_cancelled else error)
        else:
            if future.set_running_or_notify_cancel():
                future.set_result(result)

    def start() -> None:
        task = loop.create_task(job())

        def pass_on_cancellation(_: Future[Any]) -> None:
            if future.cancelled():
                _call_unless_closed(loop, task.cancel)

        future.add_done_callback(pass_on_cancellation)
        if asyncio.iscoroutine(awaitable):
            # A task that is cancelled before its first step never awaits it.
            task.add_done_callback(lambda _: awaitable.close())

    loop.call_soon_threadsafe(start)
    return future


async def until_done(work: Callable[[], T], evaluation: Evaluation) -> T:
    """Does `work` on another thread. If this task is cancelled, it stops the work and waits for that.

    Work that has succeeded all the same gives its result, and the task is cancelled at its next `await`.
    """
    task = asyncio.current_task()
    assert task is not None
    if task in _to_be_cancelled:
        # Otherwise a loop of short evaluations could outrun its cancellation for ever.
        await asyncio.sleep(0)
    earlier_requests = _cancel_requests(task)
    loop = task.get_loop()
    waiter = loop.create_future()

    def wake() -> None:
        if not waiter.done():
            waiter.set_result(None)

    done = in_thread(work)
    done.add_done_callback(lambda _: _call_unless_closed(loop, wake))
    cancellation: asyncio.CancelledError | None = None
    while not done.done():
        try:
            await waiter
        except asyncio.CancelledError as error:
            cancellation = error
            evaluation.cancel()
            waiter = loop.create_future()
    if cancellation is not None:
        if done.exception() is not None or evaluation.has_failed:
            raise cancellation
        _to_be_cancelled.add(task)
        loop.call_soon(_cancel_again, task, earlier_requests)
    return done.result()


def _cancel_requests(task: asyncio.Task[Any]) -> int:
    if sys.version_info >= (3, 11):
        return task.cancelling()
    else:
        return 0


def _cancel_again(task: asyncio.Task[Any], earlier_requests: int) -> None:
    _to_be_cancelled.discard(task)
    if sys.version_info >= (3, 11):
        # An `asyncio.timeout` that has been left meanwhile has taken its request back.
        if task.cancelling() <= earlier_requests:
            return
        task.uncancel()
    task.cancel()
