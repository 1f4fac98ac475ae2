"""A world: evaluating in it, its variables and its money."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from . import _native, _tool
from ._files import FileMethods
from ._forks import ForkMethods
from ._handle import Inputs, Work, as_amounts, as_dict
from ._outcome import Check, Outcome, to_outcome, to_value
from ._parcels import ParcelMethods
from ._runs import RunMethods

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._host import Host
    from ._native import Ending


class World(ForkMethods, RunMethods, FileMethods, ParcelMethods):
    """An interpreter with its data (`kb`), its files (`fs`) and its wallet. `Host.main` gives the first.

    Any thread may use it. Evaluations in different worlds run in parallel, and those in one world take
    turns. A fork is a context manager, which discards it unless it has been merged.
    """

    @property
    def host(self) -> Host:
        """The host that it belongs to."""
        return self._host

    @property
    def id(self) -> str:
        """The id that descriptors, Runs and receipts show."""
        return self._id

    @property
    def name(self) -> str | None:
        """Its name, if it has one. The first world of each room is `main`."""
        return self._native.name

    @property
    def is_open(self) -> bool:
        """Whether it is neither merged nor discarded, nor its host closed."""
        return not self._host.is_closed and self._native.is_open()

    @property
    def parent(self) -> World | None:
        """The world that it was forked from, while it is open."""
        parent = self._native.parent()
        return None if parent is None else self._relative(parent)

    def describe(self) -> dict[str, Any]:
        """Its descriptor: `{id, parent, purpose, owner, status, systems}`."""
        return self._native.describe()

    def named(self, name: str) -> World:
        """The world of the same room that has this name."""
        return self._relative(self._native.named(name))

    def worlds(self) -> list[World]:
        """This world and its open descendants that have names, each before its own children."""
        return [self._relative(world) for world in self._native.worlds()]

    def acting_as(self, name: str) -> World:
        """The same world, with `name` as who acts. Commits and receipts are stamped with it."""
        return self._relative(self._native.acting_as(name))

    def eval(self, source: str, inputs: Inputs | None = None, *, label: str = "<eval>") -> Any:
        """Evaluates a script, and gives the value of its last expression. Its variables and functions last.

        A failure raises `Error` and changes nothing. Nor does Ctrl-C, unless the commit has begun: it is
        then raised as if the call had just returned. What the script printed goes to `sys.stdout` once it
        has ended, and its warnings are issued as `ScriptWarning`. Other threads run meanwhile.

        Args:
            inputs: Variables to define first.
            label: What errors call the script.
        """
        return to_value(self._perform(self._evaluation(source, inputs, label)))

    async def eval_async(self, source: str, inputs: Inputs | None = None, *, label: str = "<eval>") -> Any:
        """Like `eval`, without blocking the event loop. Cancelling the task stops it, and rolls it back.

        If that comes too late, this gives its result, and the task is cancelled at its next `await`, unless
        it has left the `asyncio.timeout` that asked.
        """
        return to_value(await self._perform_async(self._evaluation(source, inputs, label)))

    def evaluate(self, source: str, inputs: Inputs | None = None, *, label: str = "<eval>") -> Outcome:
        """Like `eval`, but gives the script's failure, its output and its warnings, and prints nothing."""
        return to_outcome(self._perform(self._evaluation(source, inputs, label)))

    async def evaluate_async(
        self, source: str, inputs: Inputs | None = None, *, label: str = "<eval>"
    ) -> Outcome:
        """Like `evaluate`, in the manner of `eval_async`."""
        return to_outcome(await self._perform_async(self._evaluation(source, inputs, label)))

    def _evaluation(self, source: str, inputs: Inputs | None, label: str) -> Work[Ending]:
        given = as_dict(inputs)
        return lambda evaluation: self._native.evaluate(evaluation, source, label, given)

    def check(self, source: str, inputs: Inputs | None = None, *, label: str = "<eval>") -> Check:
        """Finds a script's errors and likely mistakes without running it."""
        return Check(*self._native.check(source, label, as_dict(inputs)))

    def help(self, topic: str | None = None) -> str:
        """What `help(topic)` gives in a script."""
        return self._native.help(topic)

    def as_tool(self, name: str = "run_script") -> _tool.Tool:
        """This world as a tool, through which a model evaluates scripts. Give it a fork, and review that.

        The description lists the capabilities that the world has now.
        """
        overview = self._native.overview()
        description = f"{_tool.SUMMARY}\n\n{_native.PRIMER}\n## What scripts may call here\n\n{overview}"
        return _tool.make_tool(
            name,
            description,
            lambda code: self._perform(self._evaluation(code, None, "<eval>")),
            lambda code: self._perform_async(self._evaluation(code, None, "<eval>")),
        )

    def get(self, name: str, default: object = None) -> Any:
        """A top-level variable, or `default` if there is none."""
        found = self._native.get(name)
        return found[0] if found else default

    def set(self, name: str, value: object) -> None:
        """Defines a top-level variable, as `let` would."""
        self._native.set(name, value)

    def variables(self) -> list[str]:
        """The names of the top-level variables, sorted."""
        return self._native.variables()

    def functions(self) -> list[str]:
        """The functions that scripts have defined, each as `name(a, b)`, sorted."""
        return self._native.functions()

    def memory_used(self) -> int:
        """The bytes that the worlds of its room keep alive, as the limit counts them."""
        return self._native.memory_used()

    def mint(self, amounts: Mapping[str, int]) -> None:
        """Adds money to its wallet, such as `{"calls": 10}`."""
        self._native.mint(as_amounts(amounts))

    def balance(self) -> dict[str, int]:
        """What its wallet holds."""
        return self._native.balance()

    def totals(self) -> dict[str, dict[str, int]]:
        """The money of its whole room. For each resource, `minted` is `spent` and `held` together."""
        return self._native.totals()

    def receipts(self) -> list[dict[str, Any]]:
        """The live calls of its whole room, oldest first, with their `args`, `result` and `cost`."""
        return self._native.receipts()

    def prune_receipts(self, older_than: timedelta) -> int:
        """Drops the old receipts that no Run needs, and tells how many."""
        return self._native.prune_receipts(older_than)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.is_open and self.parent is not None:
            self.discard()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, World) and self._host is other._host and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        return f"<World {self.name or self._id}>"
