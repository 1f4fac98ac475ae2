"""Runs untrusted Rhai scripts in forkable worlds.

A `Host` says what scripts may call, and a `World` holds their variables, data, files and money.

>>> main = Host().main()
>>> draft = main.fork()
>>> draft.eval('kb::put("answer", n * 2)', inputs={"n": 21})
>>> draft.diff()[0]["after"]
42
"""

from . import _native
from ._diff import Diff, Review
from ._errors import Error, ScriptWarning
from ._forks import ForkOptions, Limits
from ._host import Host
from ._native import Call, Value
from ._outcome import Check, Outcome
from ._posterior import Posterior
from ._runs import RunResult
from ._tool import Tool
from ._world import World

__version__ = _native.VERSION

__all__ = [
    "Call",
    "Check",
    "Diff",
    "Error",
    "ForkOptions",
    "Host",
    "Limits",
    "Outcome",
    "Posterior",
    "Review",
    "RunResult",
    "ScriptWarning",
    "Tool",
    "Value",
    "World",
]
