"""All that an evaluation or a check gave."""

from __future__ import annotations

import sys
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._errors import Error, ScriptWarning

if TYPE_CHECKING:
    from ._native import Ending


@dataclass(frozen=True)
class Outcome:
    """All that an evaluation gave.

    Attributes:
        value: The value of the last expression, or None if it failed.
        error: Why it failed, if it did.
        output: What it printed.
        warnings: Doubts about its result.
    """

    value: Any
    error: Error | None
    output: str
    warnings: list[str]


@dataclass(frozen=True)
class Check:
    """What is wrong with a script that has not run.

    Attributes:
        errors: What is sure to fail.
        warnings: Likely mistakes, each as `{kind, message, hint, line, column}`.
    """

    errors: list[Error]
    warnings: list[dict[str, Any]]


def to_outcome(ending: Ending) -> Outcome:
    """Keeps all of `ending`. Only what is no `Error`, such as `KeyboardInterrupt`, is raised."""
    value, error, output, doubts = ending
    if error is not None and not isinstance(error, Error):
        raise error
    return Outcome(None if value is None else value._to_python(), error, output, doubts)


def to_value(ending: Ending, stacklevel: int = 3) -> Any:
    """Prints what the script printed, issues its warnings, and gives its value or raises its error."""
    value, error, output, doubts = ending
    if output:
        print(output, end="", file=sys.stdout)
    for doubt in doubts:
        warnings.warn(doubt, ScriptWarning, stacklevel=stacklevel)
    if error is not None:
        raise error
    return None if value is None else value._to_python()
