"""Forking, reviewing and settling a world, and its history."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from . import _activity
from ._capability import Capability
from ._diff import Diff, Review
from ._errors import Error
from ._handle import Handle, as_names, require_unsigned

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Side = Literal["parent", "child"]
Stale = Literal["refuse", "accept"]


class Limits(TypedDict, total=False):
    """What one evaluation may use. A host's defaults are 60 seconds, any fuel, and 1 GiB.

    A host has no limit on `seconds` or `fuel` if that is None, and a fork then has its parent's.
    """

    seconds: float | None
    fuel: int | None
    memory: int


class ForkOptions(TypedDict, total=False):
    """The options of a script's `world::fork`."""

    grant: Mapping[str, int]
    effects: Sequence[str]
    capabilities: Sequence[str]
    systems: Sequence[str] | Literal["all", "none"]
    rights: Mapping[str, Literal["read", "write"]]
    mode: Literal["frozen", "following"]
    snapshots: Mapping[str, object]
    stubs: Mapping[str, Callable[..., object]]
    limits: Limits
    purpose: str
    seed: int


class Settlement(NamedTuple):
    """How a fork is merged."""

    on_conflict: Side | None = None
    stale: Stale | None = None
    reviewed: str | None = None
    only: Sequence[str] = ()


def _parts(only: Iterable[str] | None) -> list[str]:
    parts = as_names("only", only)
    if only is not None and not parts:
        raise Error("bad_argument", "`only` names nothing", hint="leave it out to take everything")
    return parts


def _with_lists(options: Mapping[str, object]) -> dict[str, object]:
    """The options, with a list for each name that stands alone."""
    listed = dict(options)
    for option in ("effects", "capabilities", "systems"):
        names = options.get(option)
        is_keyword = option == "systems" and names in ("all", "none")
        if isinstance(names, str) and not is_keyword:
            listed[option] = [names]
    return listed


def _stub(name: str, function: Callable[..., object]) -> tuple[Capability, Callable[[], Capability]]:
    if not callable(function):
        raise Error("bad_argument", f"the stub of `{name}` must be a function, and is {function!r}")
    stub = Capability(function)
    stub.declare(name)
    return stub, lambda: stub


class ForkMethods(Handle):
    """The methods of `World` about forks and history."""

    def fork(self, name: str | None = None, *, at: int | None = None, **options: Unpack[ForkOptions]) -> Self:
        """A copy of this world, in constant time. It has no more authority, and only the money of `grant`.

        One with a `name` lasts until it is merged or discarded, in the home if there is one. One without
        is discarded when nothing refers to it. With `at`, its systems are as that commit left them.
        Each of `stubs` is a Python function, which answers the calls of a live capability in its place.
        """
        require_unsigned("at", at)
        stubs = [_stub(*named) for named in (options.pop("stubs", None) or {}).items()]
        return self._relative(self._native.fork(name, at, _with_lists(options), stubs))

    async def fork_async(
        self, name: str | None = None, *, at: int | None = None, **options: Unpack[ForkOptions]
    ) -> Self:
        """Like `fork`, without blocking the event loop while this world is at work."""
        return await self._perform_async(lambda _: self.fork(name, at=at, **options))

    def diff(self) -> Diff:
        """What this fork has changed in its systems, such as `kb` and `fs`."""
        return Diff(self._native.diff())

    def conflicts(self) -> list[dict[str, Any]]:
        """What stands in the way of merging now: `{system, key, field, base, parent, child}`.

        A key that the fork read and the parent has changed since has `stale`.
        """
        return self.review().conflicts

    def review(self) -> Review:
        """The changes and the conflicts, with a token that stands for having read them."""
        review = self._native.review()
        return Review(**{**review, "changes": Diff(review["changes"])})

    def propose(self, why: str, *, checks: Iterable[str] = ()) -> None:
        """Gives this fork a reason, and scripts that must each give `true` on the merged state.

        No check is ever taken back. Proposing again adds checks, and another reason as a comment.
        """
        self._native.propose(why, as_names("checks", checks))

    def comment(self, text: str) -> None:
        """Adds to this fork's discussion, which `review` shows and its parent's `history` keeps."""
        self._native.comment(text)

    def merge(
        self,
        *,
        reviewed: str | None = None,
        on_conflict: Side | None = None,
        stale: Stale = "refuse",
        only: Iterable[str] | None = None,
    ) -> dict[str, Any]:
        """Merges this fork's systems, never its variables, into its parent, and gives its descriptor.

        A conflict raises `conflict` and a failing check `check_failed`. Neither changes anything.

        Args:
            reviewed: The token of a review. If the fork has changed since, it raises `stale_review`.
            on_conflict: The side that wins where both changed the same thing.
            stale: `"accept"` merges even if the parent has changed what the fork read.
            only: Systems, or prefixes such as `"fs:src/"`. The rest of the fork stays open.
        """
        settlement = Settlement(on_conflict, stale, reviewed, _parts(only))
        return self._perform(lambda it: self._native.merge(it, settlement))

    async def merge_async(
        self,
        *,
        reviewed: str | None = None,
        on_conflict: Side | None = None,
        stale: Stale = "refuse",
        only: Iterable[str] | None = None,
    ) -> dict[str, Any]:
        """Like `merge`, in the manner of `eval_async`."""
        settlement = Settlement(on_conflict, stale, reviewed, _parts(only))
        return await self._perform_async(lambda it: self._native.merge(it, settlement))

    def refresh(self, *, on_conflict: Side | None = None, stale: Stale = "refuse") -> dict[str, Any]:
        """Takes in what the parent has changed since the fork. The options are those of `merge`."""
        return self._native.refresh(Settlement(on_conflict, stale))

    def discard(self) -> dict[str, Any]:
        """Stops this fork's evaluations, and drops it. Its money returns to its parent."""
        _activity.refuse_reentry(self._id)
        return self._native.discard()

    async def discard_async(self) -> dict[str, Any]:
        """Like `discard`, without blocking the event loop while evaluations stop."""
        return await self._perform_async(lambda _: self.discard())

    def history(self) -> list[dict[str, Any]]:
        """The commits that changed this world, newest first: `{id, time, by, what}`. It needs a home."""
        return self._native.history()

    def show_commit(self, id: int) -> dict[str, Any]:
        """One commit of `history`, with its `changes` as a `Diff`."""
        require_unsigned("id", id)
        commit = self._native.show_commit(id)
        return {**commit, "changes": Diff(commit["changes"])}

    def revert(self, id: int, *, on_conflict: Side | None = None, only: Iterable[str] | None = None) -> Diff:
        """Undoes one commit, as a new commit, and gives what that changed.

        What has changed again since is a conflict: `"parent"` keeps it, and `"child"` goes back.
        """
        require_unsigned("id", id)
        settlement = Settlement(on_conflict, only=_parts(only))
        return Diff(self._perform(lambda it: self._native.revert(it, id, settlement)))
