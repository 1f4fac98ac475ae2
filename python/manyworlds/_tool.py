"""A world as one tool of an agent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ._errors import Error

if TYPE_CHECKING:
    from ._native import Ending

# How much of the value, and of what was printed, a model is shown.
_SHOWN = 20_000

SUMMARY = (
    "Evaluates a Rhai script in a sandbox, and gives what it printed and the value of its last expression. "
    "Variables and functions last from one call to the next. A script that fails changes nothing."
)


@dataclass(frozen=True)
class Tool:
    """What an agent framework needs in order to let a model write scripts.

    Attributes:
        name: The tool's name.
        description: A primer on Rhai, and what scripts may call in the world.
        schema: The JSON Schema of the arguments, of which there is one: `code`.
        function: Takes `code`, and gives text for the model. A script's failure is text too.
        function_async: The same as a coroutine function.
    """

    name: str
    description: str = field(repr=False)
    schema: dict[str, Any]
    function: Callable[..., str]
    function_async: Callable[..., Awaitable[str]]


def make_tool(
    name: str,
    description: str,
    evaluate: Callable[[str], Ending],
    evaluate_async: Callable[[str], Awaitable[Ending]],
) -> Tool:
    """The tool whose functions word what `evaluate` and `evaluate_async` give."""

    def function(code: str) -> str:
        return _mistake(code) or _answer(evaluate(code))

    async def function_async(code: str) -> str:
        return _mistake(code) or _answer(await evaluate_async(code))

    # Many frameworks take a bare function, and read all the rest from it.
    for each in (function, function_async):
        each.__name__ = name
        each.__qualname__ = name
        each.__doc__ = description
        each.__annotations__ = {"code": str, "return": str}

    schema = {
        "type": "object",
        "properties": {"code": {"type": "string", "description": "The Rhai script."}},
        "required": ["code"],
        "additionalProperties": False,
    }
    return Tool(name, description, schema, function, function_async)


def _mistake(code: object) -> str | None:
    """A model's arguments need not fit the schema."""
    if not isinstance(code, str):
        return "error[bad_argument]: `code` must be the text of a Rhai script"
    try:
        code.encode()
    except UnicodeEncodeError as error:
        return f"error[bad_argument]: `code` has half of a surrogate pair at character {error.start}"
    return None


def _answer(ending: Ending) -> str:
    value, error, output, doubts = ending
    parts = [_cut(output).removesuffix("\n")] if output else []
    parts.extend(f"warning: {doubt}" for doubt in doubts)
    if isinstance(error, Error):
        parts.append(error.report)
    elif error is not None:
        raise error
    elif value is not None and value.type_name in ("string", "Posterior"):
        parts.append(_cut(str(value)))
    elif value is not None and (value.type_name != "()" or not parts):
        parts.append(value.preview(_SHOWN))
    return "\n".join(parts)


def _cut(text: str) -> str:
    if len(text) <= _SHOWN:
        return text
    return f"{text[:_SHOWN]}\n... and {len(text) - _SHOWN} more characters"
