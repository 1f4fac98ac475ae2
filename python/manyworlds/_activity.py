"""The evaluations that are under way, and the waits for them that could never end."""

from __future__ import annotations

import atexit
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from . import _native
from ._errors import Error

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

# A capability inherits this, on whichever thread or task it runs.
_current: ContextVar[Activity | None] = ContextVar("manyworlds.activity", default=None)
_under_way: set[Activity] = set()


class Activity:
    """One evaluation, Run, merge or sending that Python has asked of the world `world_id`."""

    __slots__ = ("awaited", "evaluation", "host", "loop", "outer", "world_id")

    def __init__(self, host: _native.Host, world_id: str, loop: AbstractEventLoop | None) -> None:
        self.host = host
        self.world_id = world_id
        gets_signals = loop is None and threading.get_ident() == threading.main_thread().ident
        self.evaluation = _native.Evaluation(is_awaited=loop is not None, gets_signals=gets_signals)
        # Where its `async` capabilities run, and those that are running.
        self.loop = loop
        self.awaited: set[object] = set()
        self.outer = _current.get()

    def perform(self, work: Callable[[_native.Evaluation], T]) -> T:
        """Does the work on this thread."""
        if self.outer is not None:
            refuse_reentry(self.world_id)
        token = _current.set(self)
        try:
            _under_way.add(self)
            return work(self.evaluation)
        finally:
            _under_way.discard(self)
            _current.reset(token)


def current() -> Activity:
    """The activity whose capability is being called."""
    activity = _current.get()
    assert activity is not None
    return activity


def callers() -> Iterator[Activity]:
    """The activities that are waiting for this code, since it is part of one of their capabilities."""
    activity = _current.get()
    while activity is not None:
        if activity.evaluation.is_calling:
            yield activity
        activity = activity.outer


def running_loop() -> AbstractEventLoop | None:
    """The event loop that this thread is running, if any."""
    # A program without one is spared the import.
    if "asyncio" not in sys.modules:
        return None
    import asyncio

    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def reentry_error(what: str) -> Error:
    """The error of a capability that uses `what`."""
    return Error(
        "not_owner",
        f"a capability cannot re-enter {what}, which is waiting for its result",
        hint="return what the script needs and let it do the rest, or use another world",
    )


def refuse_reentry(world_id: str) -> None:
    """Raises if this code is part of a capability that the world, or a Run of it, has called."""
    if any(world_id == caller.world_id or caller.evaluation.takes_turn_of(world_id) for caller in callers()):
        raise reentry_error("its own world")


def watch_wait(world_id: str) -> None:
    """Raises if the wait for this world's turn would never end. The library asks while it waits."""
    if any(caller.evaluation.takes_turn_of(world_id) for caller in callers()):
        raise reentry_error("its own world")
    waiter = _current.get()
    if waiter is not None and waiter in _under_way and waiter.evaluation.is_cancelled:
        raise Error("cancelled", "the wait for the world's turn was cancelled")
    for holder in tuple(_under_way):
        if not holder.evaluation.takes_turn_of(world_id):
            continue
        if holder.awaited and holder.loop is not None and holder.loop.is_closed():
            # Its capabilities will never answer.
            holder.evaluation.cancel()
        elif holder.awaited and holder.loop is running_loop():
            raise Error(
                "not_owner",
                "the world is waiting for an `async` capability, whose event loop this call would block",
                hint="use its `_async` form if it has one, or `asyncio.to_thread`, or await the other first",
            )
        # It may be waiting for this thread, which a context does not show if it made the thread itself.
        if holder.evaluation.is_overdue:
            raise Error(
                "limit_time",
                "the world is waiting for a capability that has passed its time limit",
                hint="a capability cannot re-enter its own world, from any thread",
            )


def cancel_all(host: _native.Host | None = None) -> None:
    """Stops the activities of one host, or of all."""
    for activity in tuple(_under_way):
        if host is None or activity.host is host:
            activity.evaluation.cancel()


def is_stuck(host: _native.Host) -> bool:
    """Whether the host has activities, and each waits for a plain function, which nothing can stop."""
    own = [activity for activity in tuple(_under_way) if activity.host is host]
    return bool(own) and all(activity.evaluation.is_blocked for activity in own)


atexit.register(cancel_all)
