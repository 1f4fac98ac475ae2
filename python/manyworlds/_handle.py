"""What all the methods of a world rest on."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, SupportsIndex, TypeVar

from . import _native
from ._activity import Activity
from ._errors import Error

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._host import Host

T = TypeVar("T")

Inputs = Mapping[str, object]
Work = Callable[[_native.Evaluation], T]


class Handle:
    """A hold on one world. `World` joins the classes that each add the methods of one topic."""

    def __init__(self, host: Host, native: _native.World) -> None:
        self._host = host
        self._native = native
        self._id = native.id

    def _relative(self, native: _native.World) -> Self:
        return type(self)(self._host, native)

    def _perform(self, work: Work[T]) -> T:
        """Does work that runs a script, on this thread."""
        return Activity(self._host._opened, self._id, loop=None).perform(work)

    async def _perform_async(self, work: Work[T]) -> T:
        """Does it on another thread. If this raises `CancelledError`, the work has been rolled back."""
        import asyncio

        from . import _threads

        activity = Activity(self._host._opened, self._id, loop=asyncio.get_running_loop())
        return await _threads.until_done(lambda: activity.perform(work), activity.evaluation)


def as_dict(inputs: Inputs | None) -> dict[str, object] | None:
    """A copy that nothing else changes while it is read."""
    return None if inputs is None else dict(inputs)


def as_names(option: str, names: Iterable[str] | None) -> list[str]:
    """A list of names, of which one may stand alone."""
    if names is None:
        return []
    listed = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise Error("bad_argument", f"`{option}` must be a list of strings, and is {listed!r}")
    return listed


def as_amounts(amounts: Mapping[str, int] | None) -> dict[str, int]:
    """Money, each amount of which fits a wallet."""
    copy = dict(amounts or {})
    for resource, amount in copy.items():
        _require_within(f"the amount of {resource!r}", amount, range(2**63))
    return copy


def require_unsigned(option: str, number: int | None) -> None:
    """Raises unless the option is left out, or fits 64 bits without a sign."""
    if number is not None:
        _require_within(f"`{option}`", number, range(2**64))


def _require_within(what: str, number: object, allowed: range) -> None:
    if not isinstance(number, SupportsIndex) or operator.index(number) not in allowed:
        message = f"{what} must be a whole number from 0 to {allowed[-1]}, and is {number!r}"
        raise Error("bad_argument", message)
