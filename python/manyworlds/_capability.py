"""A Python function, as the library declares and calls it."""

from __future__ import annotations

import collections.abc
import inspect
import types
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _activity
from ._errors import Error
from ._native import Call

if TYPE_CHECKING:
    from concurrent.futures import Future

# The types of a script that each annotation takes.
_SCRIPT_TYPES: dict[object, list[str]] = {
    type(None): ["()"],
    bool: ["bool"],
    int: ["i64"],
    float: ["f64", "i64"],
    str: ["string", "char"],
    bytes: ["blob"],
    list: ["array"],
    dict: ["map"],
    collections.abc.Sequence: ["array", "string", "blob"],
    collections.abc.Mapping: ["map"],
}


@dataclass(eq=False)
class Capability:
    """The library reads the fields once, and then calls `function`, or else one of the methods."""

    function: Callable[..., Any]
    effects: list[str] = field(default_factory=list)
    cost: dict[str, int] = field(default_factory=dict)
    approve: bool = False
    idempotent: bool = False
    threaded: bool = False
    name: str = ""
    signature: str = ""
    doc: str = ""
    parameters: list[tuple[str, list[str]]] = field(default_factory=list)
    takes_call: bool = False
    is_async: bool = False

    def declare(self, name: str) -> None:
        """Fills in the rest, from the function's signature and docstring."""
        self.name = name
        signature = _signature(self.function)
        given = list(signature.parameters.values())
        if given and _annotation(self.function, given[0]) is Call:
            self.takes_call = True
            del given[0]

        words = []
        shown = []
        for parameter in given:
            if parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty:
                message = f"`{name}` needs `{parameter.name}` by keyword, and scripts have no keywords"
                raise Error("bad_argument", message, hint="make it positional, or give it a default")
            if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
                continue
            accepted = _script_types(_annotation(self.function, parameter))
            if accepted and parameter.default is None:
                accepted = [*accepted, "()"]
            self.parameters.append((parameter.name, accepted))
            words.append(parameter.name + _mark(parameter))
            shown.append(parameter.replace(annotation=_as_written(parameter.annotation)))

        self.signature = f"{name}({', '.join(words)})"
        self.doc = _help(self.function, shown, signature.return_annotation)
        self.is_async = inspect.iscoroutinefunction(self.function)

    def start_in_thread(self, args: tuple[object, ...]) -> Future[Any]:
        """Calls the function where it holds up nothing else."""
        from . import _threads

        return _threads.in_thread(self.function, *args)

    def start_on_loop(self, awaitable: Awaitable[Any]) -> Future[Any]:
        """Awaits what the function has returned."""
        from . import _threads

        activity = _activity.current()
        if activity.loop is None:
            activity.loop = _threads.background_loop()
        if activity.loop is _activity.running_loop():
            if inspect.iscoroutine(awaitable):
                awaitable.close()
            raise RuntimeError("an `async` capability must use `eval_async` to reach another one")
        future = _threads.on_loop(awaitable, activity.loop)
        activity.awaited.add(future)
        future.add_done_callback(activity.awaited.discard)
        return future


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:
        # Some functions that are written in C do not tell.
        return inspect.signature(lambda *args: None)


def _mark(parameter: inspect.Parameter) -> str:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return "..."
    return "" if parameter.default is parameter.empty else "?"


def _annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> object:
    """The parameter's type, even if it is written as text. One that cannot be resolved takes anything."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"type": parameter.annotation})
    names = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    try:
        return typing.get_type_hints(holder, names)["type"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return Any


def _script_types(annotation: object) -> list[str]:
    """The types that `annotation` takes, at the outermost level. None are listed if it takes any."""
    origin = typing.get_origin(annotation) or annotation
    arguments = typing.get_args(annotation)
    if origin is typing.Literal:
        members = [_script_types(type(choice)) for choice in arguments]
    elif origin is typing.Union or origin is types.UnionType:
        members = [_script_types(member) for member in arguments]
    else:
        members = [_SCRIPT_TYPES.get(origin, []) if isinstance(origin, type) else []]
    if not all(members):
        return []
    return list(dict.fromkeys(name for member in members for name in member))


class _Written(str):
    """An annotation that a signature shows without quotes."""

    __repr__ = str.__str__


def _as_written(annotation: object) -> object:
    return _Written(annotation) if isinstance(annotation, str) else annotation


def _help(function: Callable[..., Any], parameters: list[inspect.Parameter], result: object) -> str:
    """The docstring in a line, and the types if it has any. A default may be a secret, so none is shown."""
    doc = " ".join((inspect.getdoc(getattr(function, "func", function)) or "").split())
    if doc[-1:].isalnum():
        doc += "."
    typed = [
        f"{parameter.name}: {inspect.formatannotation(parameter.annotation)}"
        for parameter in parameters
        if parameter.annotation is not parameter.empty
    ]
    if typed:
        doc += f" Takes `{', '.join(typed)}`."
    if result is not inspect.Signature.empty:
        doc += f" Gives `{inspect.formatannotation(_as_written(result))}`."
    return doc.strip()
