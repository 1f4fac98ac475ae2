"""What all the methods of a world rest on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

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
        return Activity(self._host._native, self._id, loop=None).perform(work)

    async def _perform_async(self, work: Work[T]) -> T:
        """Does it on another thread. If the task is cancelled, the work has stopped before that is raised."""
        import asyncio

        from . import _threads

        activity = Activity(self._host._native, self._id, loop=asyncio.get_running_loop())
        future = _threads.in_thread(lambda: activity.perform(work))
        return await _threads.until_done(future, stop=activity.evaluation.cancel)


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
