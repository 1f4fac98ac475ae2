"""Runs, which can stop and go on, and the outbox."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar

from . import _activity, _native
from ._errors import Error
from ._forks import Settlement, Side, Stale
from ._handle import Handle, Inputs, Work, as_dict, as_names
from ._outcome import to_value

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._native import Ending

W = TypeVar("W")

Settle = Literal["automatic", "review", "discard", "deferred"]

_NO_ANSWER: Any = object()


@dataclass(frozen=True)
class RunResult(Generic[W]):
    """A Run whose script has succeeded.

    Attributes:
        value: The value of the script's last expression.
        name: The Run's name, which is its world's too.
        status: `"merged"`, `"discarded"`, `"review"` or `"deferred"`.
        world: Its world, which is still open if it is kept for review or deferred.
    """

    value: Any
    name: str
    status: str
    world: W


class RunChoices(NamedTuple):
    """How a Run is named and settled."""

    name: str | None
    settle: str
    label: str


class Decision(NamedTuple):
    """What a person says about one pending call, or about all that it fits."""

    call: str | None
    kind: str
    answer: object


class RunEnding(NamedTuple):
    """How a Run's script ended."""

    name: str
    ending: Ending


class RunMethods(Handle):
    """The methods of `World` about Runs and the outbox."""

    def run(
        self,
        source: str,
        inputs: Inputs | None = None,
        *,
        name: str | None = None,
        settle: Settle = "automatic",
        label: str = "<run>",
    ) -> RunResult[Self]:
        """Runs a script in a fork that spends from this world's wallet, and settles that fork.

        A Run that is stopped by a capability, a limit or a crash can be resumed, and repeats no call. At a
        call that needs a person it raises `waiting`. The error's `run` is the Run's name. Only `main`
        and forks that have names can start one.

        Args:
            name: The name of the Run and of its world. The default is `run-N`.
            settle: `"automatic"` merges, `"review"` keeps the world, `"discard"` drops it, and
                `"deferred"` keeps it until `release`.
            label: What errors and `runs` call the script.
        """
        return self._result(self._perform(self._start(source, inputs, RunChoices(name, settle, label))))

    async def run_async(
        self,
        source: str,
        inputs: Inputs | None = None,
        *,
        name: str | None = None,
        settle: Settle = "automatic",
        label: str = "<run>",
    ) -> RunResult[Self]:
        """Like `run`, in the manner of `eval_async`."""
        work = self._start(source, inputs, RunChoices(name, settle, label))
        return self._result(await self._perform_async(work))

    def resume(
        self,
        name: str,
        *,
        approve: bool = False,
        deny: bool = False,
        retry: bool = False,
        answer: object = _NO_ANSWER,
        call: str | None = None,
    ) -> RunResult[Self]:
        """Continues a stopped Run, and settles it. The calls that it has made are not made again.

        Args:
            approve: Makes the calls that wait for approval.
            deny: Makes them raise `effect_denied` in the script.
            retry: Makes again the calls that were cut short.
            answer: What the pending call gives, without being made.
            call: The key of the one pending call that is meant. The default is all that the decision fits.
        """
        decisions = _decisions(call, answer, approve=approve, deny=deny, retry=retry)
        return self._result(self._perform(self._continue(name, decisions)))

    async def resume_async(
        self,
        name: str,
        *,
        approve: bool = False,
        deny: bool = False,
        retry: bool = False,
        answer: object = _NO_ANSWER,
        call: str | None = None,
    ) -> RunResult[Self]:
        """Like `resume`, in the manner of `eval_async`."""
        decisions = _decisions(call, answer, approve=approve, deny=deny, retry=retry)
        return self._result(await self._perform_async(self._continue(name, decisions)))

    def _start(self, source: str, inputs: Inputs | None, choices: RunChoices) -> Work[RunEnding]:
        given = as_dict(inputs)
        return _naming(lambda evaluation: self._native.run(evaluation, source, given, choices))

    def _continue(self, name: str, decisions: list[Decision]) -> Work[RunEnding]:
        return _naming(lambda evaluation: self._native.resume(evaluation, name, decisions))

    def _result(self, run: RunEnding) -> RunResult[Self]:
        value = to_value(run.ending, stacklevel=4)
        world = self._native.named(run.name)
        return RunResult(value, run.name, world.run_info()["status"], self._relative(world))

    def runs(self) -> list[dict[str, Any]]:
        """The Runs, oldest first: `{name, id, script, settle, status, began, savepoint, resumable, error}`.

        Each also has `pending`, the calls that need a decision, as `{key, tool, args, reason}`.
        """
        return self._native.runs()

    def cancel_run(self, name: str) -> dict[str, Any]:
        """Stops a Run that another thread or task has under way, waits for it, and gives it as in `runs`."""
        run_id = self._native.named(name).id
        _activity.refuse_reentry(run_id)
        return self._native.cancel_run(name)

    def release(
        self, name: str, *, on_conflict: Side | None = None, stale: Stale = "refuse"
    ) -> dict[str, Any]:
        """Merges a deferred Run. The options are those of `merge`."""
        return self._perform(lambda it: self._native.release(it, name, Settlement(on_conflict, stale)))

    def outbox(self) -> list[dict[str, Any]]:
        """The calls that scripts have noted with `outbox::send`, and that are unsent: `{key, tool, args}`."""
        return self._native.outbox()

    def send(
        self, keys: Iterable[str] | None = None, *, approve: bool = False, retry: bool = False
    ) -> list[dict[str, Any]]:
        """Makes the calls of the outbox, or those with these keys, and gives them with each `result`.

        Each is made once, in order, and paid from this world's wallet. It stops at the first that fails.

        Args:
            approve: Also makes the calls that need approval.
            retry: Also makes those that were cut short.
        """
        chosen = None if keys is None else set(as_names("keys", keys))
        return self._perform(lambda it: self._native.send(it, chosen, approve=approve, retry=retry))

    def drop_from_outbox(self, key: str) -> None:
        """Makes sure that this call of the outbox is never made."""
        _activity.refuse_reentry(self._id)
        self._native.drop_from_outbox(key)


def _naming(work: Callable[[_native.Evaluation], Ending]) -> Work[RunEnding]:
    """The same work, whose result and whose error have the name of the Run."""

    def named(evaluation: _native.Evaluation) -> RunEnding:
        ending = work(evaluation)
        _, error, _, _ = ending
        if isinstance(error, Error):
            error.run = evaluation.run_name
        return RunEnding(evaluation.run_name or "", ending)

    return named


def _decisions(call: str | None, answer: object, **chosen: bool) -> list[Decision]:
    decisions = [Decision(call, kind, None) for kind, is_chosen in chosen.items() if is_chosen]
    if answer is not _NO_ANSWER:
        decisions.append(Decision(call, "answer", answer))
    if call is not None and not decisions:
        raise Error(
            "bad_argument", "`call` needs a decision", hint="add `approve`, `deny`, `retry` or `answer`"
        )
    return decisions
