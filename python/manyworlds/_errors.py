"""What a script or a host raises, and what it warns of."""

from __future__ import annotations


class Error(Exception):
    """A failure of a script or of the host. If a capability raised, that exception is the `__cause__`.

    Attributes:
        code: A stable name, such as `"runtime"`, `"conflict"` or `"limit_time"`.
        message: The cause, in a sentence.
        hint: What to do about it, where that is known.
        source: The name of the script in which it happened, if it did in one.
        line: The line there, from 1.
        column: The character in that line, from 1.
        report: All of that over several lines, with the source text and the calls that led there.
        run: The name of the Run that it stopped, if it stopped one.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        hint: str | None = None,
        source: str | None = None,
        line: int | None = None,
        column: int | None = None,
        report: str | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.hint = hint
        self.source = source
        self.line = line
        self.column = column
        self.report = report or str(self)
        self.run: str | None = None

    def __str__(self) -> str:
        text = f"{self.code}: {self.message}"
        if self.line is not None:
            text += f" (at {self.source}:{self.line}:{self.column})"
        if self.hint is not None:
            text += f"\nhint: {self.hint}"
        return text


class ScriptWarning(UserWarning):
    """A doubt about a script's result, such as a posterior that rests on few particles."""


# Tracebacks and pickles name them as users do.
Error.__module__ = "manyworlds"
ScriptWarning.__module__ = "manyworlds"
