"""Runs a script over many forks on a Ray cluster, and merges the results or keeps the best.

Each fork travels as a parcel in one Ray task. Ray schedules the tasks, but never repeats one, since a
parcel holds money. It needs the extra `ray`, and this package on every node.

All the grants are taken at the start. A script that fails still brings back its money and its receipts, and
the children that it leaves open or transfers are discarded. An item whose last worker is lost fails with `io`.
"""

from __future__ import annotations

import math
import pickle
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, cast

try:
    import ray
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("manyworlds.ray needs Ray: install `manyworlds-sandbox[ray]`") from error
from ray.exceptions import (
    LocalRayletDiedError,
    NodeDiedError,
    ObjectLostError,
    OutOfMemoryError,
    WorkerCrashedError,
)

from ._errors import Error, ScriptWarning
from ._forks import ForkOptions, Side, Stale
from ._handle import Inputs, as_names
from ._host import Host
from ._outcome import Outcome
from ._world import World

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Best", "Options", "best", "map"]

# What Ray raises if a task's worker, its node or its result is gone.
_LOSSES = (LocalRayletDiedError, NodeDiedError, ObjectLostError, OutOfMemoryError, WorkerCrashedError)
_DEFAULT_RETRIES = 3
# The variable that holds a value for which `Ellipsis` stands. No script can spell its name.
_STOWED = "value of the task"


class Options(ForkOptions, total=False):
    """The options of each fork, and how it is sent. `grant` is for each, and `effects` is empty unless given.

    Attributes:
        host: Makes the host of one task, on its worker, with the capabilities that the script needs.
        retries: How often an item gets a new fork and a new grant after its worker is lost. A retry makes
            its live calls again, so the default is 3 without `effects`, and 0 with any.
        remote: The options of Ray's tasks, such as `num_gpus`.
    """

    host: Callable[[], Host]
    retries: int
    remote: Mapping[str, Any]


@dataclass(frozen=True)
class Best:
    """The result of `best`.

    Attributes:
        world: The winner, an open fork. The others are discarded.
        value: What its script gave.
        score: The score of that.
        attempts: What each item gave, in order.
    """

    world: World
    value: Any
    score: float
    attempts: list[Outcome]


def map(
    world: World,
    source: str,
    inputs: Iterable[Inputs],
    *,
    settle: Literal["merge", "discard"] = "merge",
    on_error: Literal["fail", "keep"] = "fail",
    on_conflict: Side | None = None,
    stale: Stale = "refuse",
    **options: Unpack[Options],
) -> list[Any]:
    """Evaluates `source` once for each of `inputs`, in a fork of `world`, and gives the values in order.

    The forks merge in that order, all or none, with `on_conflict` and `stale` as for `World.merge`.

    Args:
        inputs: For each fork, the variables to define first.
        settle: `"discard"` drops the forks' changes.
        on_error: By default the first item's error is raised, once all have come back. `"keep"` puts the
            `Error` in its item's place.
    """
    _require_choice("settle", settle, ("merge", "discard"))
    _require_choice("on_error", on_error, ("fail", "keep"))
    job = _Job(source, inputs, options)
    # The items merge into one more fork, so that `world` gets all of them or none.
    with world.fork(grant=job.most_money(world.balance())) as whole, ExitStack() as forks:
        items = job.run(whole, forks)
        for fork, outcome in items:
            if outcome.error is not None and on_error == "fail":
                raise outcome.error
            if outcome.error is None and settle == "merge":
                fork.merge(on_conflict=on_conflict, stale=stale)
        forks.close()
        if settle == "merge":
            whole.merge(on_conflict=on_conflict, stale=stale)
    return [outcome.error or outcome.value for _, outcome in items]


def best(
    world: World,
    source: str,
    inputs: Iterable[Inputs],
    *,
    score: Callable[[Any], float] = float,
    **options: Unpack[Options],
) -> Best:
    """Evaluates `source` once for each of `inputs`, in a fork of `world`, and keeps the best fork open.

    One that fails is dropped, and if all fail, the first error is raised.

    Args:
        inputs: For each fork, the variables to define first.
        score: Scores a script's value, in this process. The highest wins, and the earlier of two equal.
    """
    job = _Job(source, inputs, options)
    if not job.inputs:
        raise Error("bad_argument", "`inputs` is empty", hint="`[{}] * 8` makes eight attempts")
    with ExitStack() as forks:
        items = job.run(world, forks)
        attempts = [outcome for _, outcome in items]
        scores = {at: score(outcome.value) for at, outcome in enumerate(attempts) if outcome.error is None}
        if not scores:
            raise cast(Error, attempts[0].error)
        if any(math.isnan(number) for number in scores.values()):
            raise Error("bad_argument", "a score is NaN", hint="give each value a number")
        winner = max(scores, key=scores.__getitem__)
        for at, (fork, _) in enumerate(items):
            if at != winner and fork.is_open:
                fork.discard()
        forks.pop_all()
    return Best(items[winner][0], attempts[winner].value, scores[winner], attempts)


def _require_choice(option: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise Error("bad_argument", f"`{option}` must be one of {list(choices)}, and is {given!r}")


def _visit(
    make_host: Callable[[], Host], parcel: bytes, effects: list[str], source: str
) -> tuple[bytes, Outcome | Error]:
    """The task. A script that fails comes back too, with its receipts and its money.

    If the script cannot begin, it gives the parcel unopened, and the reason.
    """
    with ExitStack() as stack:
        try:
            visitor = stack.enter_context(make_host()).unpack(parcel, effects)
        except Error as error:
            return parcel, error
        except Exception as error:  # noqa: BLE001
            return parcel, Error("bad_argument", f"`host` failed on its worker: {error!r}")
        outcome = visitor.evaluate(source)
        try:
            pickle.dumps(outcome.value)
        except TypeError:
            outcome = _stow(outcome, visitor)
        _discard_children(visitor)
        return visitor.pack(), outcome


def _discard_children(visitor: World) -> None:
    """No parcel holds a child, so those that the script has left open or transferred return their money."""
    for named in reversed(visitor.worlds()):
        if named != visitor:
            named.discard()
    visitor._native.discard_children()


def _stow(outcome: Outcome, visitor: World) -> Outcome:
    """Moves a value that cannot be pickled, such as a posterior, into the parcel."""
    try:
        visitor.set(_STOWED, outcome.value)
    except Error as error:
        return replace(outcome, value=None, error=error)
    return replace(outcome, value=Ellipsis)


class _Job:
    """One script, and the inputs of each of its forks."""

    def __init__(self, source: str, inputs: Iterable[Inputs], options: Options) -> None:
        if not ray.is_initialized():
            raise Error("bad_argument", "there is no Ray cluster", hint="call `ray.init` first")
        if options.get("stubs"):
            message = "a fork with stubs cannot be packed, since they stay in this process"
            raise Error("not_data", message, hint="give `host` capabilities that answer in their place")
        self.source = source
        self.inputs = [dict(given) for given in inputs]
        rest = options.copy()
        make_host = rest.pop("host", Host)
        if not callable(make_host):
            message = "`host` must be a function that makes a host, since each worker needs its own"
            raise Error("bad_argument", message)
        # Ray refuses what it cannot send here, before any money has left.
        self.make_host = ray.put(make_host)
        # The effects are the workers' to offer, and this host may well lack them.
        self.effects = as_names("effects", rest.pop("effects", ()))
        self.retries = rest.pop("retries", 0 if self.effects else _DEFAULT_RETRIES)
        remote = {**rest.pop("remote", {}), "max_retries": 0, "retry_exceptions": False, "num_returns": 1}
        self.task = ray.remote(_visit).options(**remote)
        self.fork_options = cast(ForkOptions, rest)

    def most_money(self, balance: Mapping[str, int]) -> dict[str, int]:
        """What all the tries together can be granted of `balance`."""
        tries = len(self.inputs) * (1 + max(self.retries, 0))
        grant = self.fork_options.get("grant", {})
        most = {resource: min(tries * amount, balance.get(resource, 0)) for resource, amount in grant.items()}
        return {resource: amount for resource, amount in most.items() if amount > 0}

    def run(self, parent: World, forks: ExitStack) -> list[tuple[World, Outcome]]:
        """Gives each item's last fork and its outcome. Closing `forks` discards those that are open."""
        # All are made before any is packed, so that too little money or a wrong input costs none.
        items = [forks.enter_context(self.fork(parent, at)) for at in range(len(self.inputs))]
        outcomes: dict[int, Outcome] = {}
        losses = [0] * len(items)
        away: dict[Any, int] = {}
        try:
            for at, fork in enumerate(items):
                away[self.send(fork)] = at
            while away:
                [task], _ = ray.wait(list(away), num_returns=1)
                at = away.pop(task)
                try:
                    outcomes[at] = _take_back(task, items[at])
                except _LOSSES as loss:
                    items[at].discard()
                    losses[at] += 1
                    try:
                        items[at] = forks.enter_context(self.fork_again(parent, at, losses[at], loss))
                        away[self.send(items[at])] = at
                    except Error as error:
                        outcomes[at] = Outcome(None, error, "", [])
        finally:
            for task in away:
                ray.cancel(task)
        for at in range(len(items)):
            _report(outcomes[at])
        return [(fork, outcomes[at]) for at, fork in enumerate(items)]

    def fork(self, parent: World, at: int) -> World:
        """A fork with an item's inputs, which so travel in its parcel."""
        with ExitStack() as unless_ready:
            fork = unless_ready.enter_context(parent.fork(**self.fork_options))
            for name, value in self.inputs[at].items():
                fork.set(name, value)
            unless_ready.pop_all()
        return fork

    def send(self, fork: World) -> Any:
        return self.task.remote(self.make_host, fork.pack(), self.effects, self.source)

    def fork_again(self, parent: World, at: int, losses: int, loss: Exception) -> World:
        if losses > self.retries:
            hint = "its grant counts as spent; `retries` says how often it is tried again"
            raise Error("io", f"the worker of item {at} was lost", hint=hint) from loss
        return self.fork(parent, at)


def _take_back(task: Any, fork: World) -> Outcome:
    parcel, outcome = cast(tuple[bytes, Outcome | Error], ray.get(task))
    if isinstance(outcome, Error):
        fork.claim(fork.host.unpack(parcel).pack())
        return Outcome(None, outcome, "", [])
    fork.claim(parcel)
    return replace(outcome, value=fork.get(_STOWED)) if outcome.value is Ellipsis else outcome


def _report(outcome: Outcome) -> None:
    """Prints and warns as `World.eval` does."""
    print(outcome.output, end="")
    for doubt in outcome.warnings:
        warnings.warn(doubt, ScriptWarning, stacklevel=4)
