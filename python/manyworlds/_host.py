"""A host: what scripts may call, and where their worlds are kept."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from . import _activity
from ._capability import Capability
from ._errors import Error
from ._forks import Limits
from ._handle import as_amounts, as_names, require_unsigned
from ._native import Host as NativeHost
from ._parcels import Parcel, as_bytes
from ._world import World

if TYPE_CHECKING:
    from typing_extensions import Self

F = TypeVar("F", bound=Callable[..., Any])

# Held while a host's capabilities change, or it is opened again.
_changing = threading.RLock()


def _begin_child_process() -> None:
    global _changing
    _changing = threading.RLock()
    NativeHost.reseed_process()


os.register_at_fork(after_in_child=_begin_child_process)


class Host:
    """A sandbox: its capabilities, its limits and its worlds. It is a context manager, which closes it.

    In a child of `os.fork` it starts again as if it had just been made there, with the same capabilities.
    The parent's worlds, and so their money, stay the parent's.

    Args:
        home: The folder that keeps its worlds, money and Runs. Without one, all is in memory.
        seed: Makes every draw repeatable. The default is random.
        config: The path of a configuration file, or a dict with the same tables. The default is the
            home's `manyworlds.toml`.
        limits: What one evaluation may use: `seconds`, `fuel`, and `memory` in bytes.
        threads: How many threads particles and `world::map` compute on. The default is one for each core.
        clock: Whether scripts may read the time, and sleep.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        seed: int | None = None,
        *,
        config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        threads: int | None = None,
        clock: bool = True,
    ) -> None:
        require_unsigned("seed", seed)
        require_unsigned("threads", threads)
        # A child process may open it again in another working directory.
        if home:
            home = Path(home).absolute()
        if isinstance(config, str | os.PathLike):
            config = Path(config).absolute()
        self._open = functools.partial(NativeHost, home, seed, config, dict(limits or {}), threads, clock)
        self._opened = self._open()
        # The library refers to them weakly.
        self._capabilities: list[Capability] = []
        self._is_closed = False

    @property
    def _native(self) -> NativeHost:
        if self._opened.is_inherited and not self._is_closed:
            self._open_again()
        return self._opened

    def _open_again(self) -> None:
        with _changing:
            if not self._opened.is_inherited:
                return
            native = self._open()
            for capability in self._capabilities:
                native.add_capability(capability, weakref.ref(capability))
            self._opened = native

    @property
    def home(self) -> Path | None:
        """The folder of its home, if it has one."""
        return self._opened.home

    @property
    def seed(self) -> int:
        """The seed from which all of its randomness comes."""
        return self._native.seed

    @property
    def is_closed(self) -> bool:
        """Whether `close` has been called."""
        return self._is_closed

    def capability(
        self,
        namespace: str,
        *,
        name: str | None = None,
        effects: Iterable[str] = (),
        cost: Mapping[str, int] | None = None,
        approve: bool = False,
        idempotent: bool = False,
        threaded: bool = False,
    ) -> Callable[[F], F]:
        """A decorator that lets scripts call a plain or `async` function as `namespace::name(..)`.

        Its signature and docstring become its help, and its arguments are checked against built-in types
        in its annotations. An exception becomes `tool_failed`. A first parameter that is annotated with
        `Call` gets the call itself. It sees the caller's context variables.

        An `async` function runs on the loop of `eval_async`, or else on one in the background, and is
        cancelled with its script. A plain one runs on the thread of `eval`, where Ctrl-C interrupts it and
        a limit waits for it. Under `eval_async`, or where calls overlap, it runs on another thread.

        Args:
            name: Its name in scripts. The default is the function's own.
            effects: The classes that a world must hold to call it. Whatever reaches outside needs one:
                only then has it receipts, and is kept out of particles and searches.
            cost: What each call takes from the wallet.
            approve: Whether a person must approve each call, for which a Run waits.
            idempotent: Whether making a call twice does no more than making it once.
            threaded: Whether a plain function always runs on another thread, so that the time limit can
                end the evaluation without waiting for it.
        """
        if not isinstance(namespace, str):
            hint = 'write `@host.capability("shop")`'
            raise Error("bad_argument", "a capability needs the name of its namespace", hint=hint)
        classes = as_names("effects", effects)
        if approve and not classes and not cost:
            # Only a live call can wait for a person.
            classes = [namespace]

        def register(function: F) -> F:
            capability = Capability(function, classes, as_amounts(cost), approve, idempotent, threaded)
            own_name = getattr(function, "__name__", "")
            capability.declare(f"{namespace}::{name or own_name}")
            with _changing:
                self._native.add_capability(capability, weakref.ref(capability))
                self._capabilities.append(capability)
            return function

        return register

    def main(self) -> World:
        """The first world of the room `main`, with what is left of the configuration's budget."""
        return self.room("main")

    def room(self, name: str) -> World:
        """The first world of a room, which has its own names, money and history. It is made on first use."""
        return World(self, self._native.root(name))

    def rooms(self) -> list[str]:
        """The names of the rooms, sorted."""
        return self._native.roots()

    def remove_room(self, name: str) -> None:
        """Stops a room's evaluations, and frees all of its worlds, in the home too.

        Its accounts go with it, so a new room of that name gets the configuration's whole budget.
        """
        self._refuse_reentry()
        self._native.remove_root(name)

    def unpack(self, data: Parcel, effects: Iterable[str] = ()) -> World:
        """Opens the bytes of a fork's `pack`. The world's own `pack` gives the way back.

        It has its fork's systems, variables, limits and money, and only those of `effects` that the fork
        was not denied. It lives in memory, and is no part of any room.
        """
        return World(self, self._native.unpack(as_bytes(data), as_names("effects", effects)))

    def serve(self) -> None:
        """Lets `manyworlds` commands of the same user work in the home, until this host is closed."""
        self._native.serve()

    def close(self) -> None:
        """Stops its evaluations, and frees its home at once. Its worlds cannot be used afterwards.

        It does not wait for a plain function that blocks a script on another thread. The home shows that
        call as cut short, and the script fails when the function returns.
        """
        self._refuse_reentry()
        self._is_closed = True
        native = self._opened
        if not native.is_inherited:
            native.close(lambda: _activity.cancel_all(native), lambda: _activity.is_stuck(native))

    def _refuse_reentry(self) -> None:
        if any(caller.host is self._opened for caller in _activity.callers()):
            raise _activity.reentry_error("its own host")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        place = "in memory" if self.home is None else f"at {self.home}"
        return f"<Host {place}{', closed' if self._is_closed else ''}>"
