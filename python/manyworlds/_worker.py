"""Starts the command, and is itself the program that the command starts as its worker.

A worker runs this file by its path, so it loads the same library whatever the working directory and
the environment hold, and none of the rest of the package.
"""

import os
import signal
import sys
from collections.abc import Callable


def perform(command: Callable[[list[str], list[str]], int], words: list[str]) -> int:
    """Gives `command` the command line `words`, with the signals as any other program finds them."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return command([sys.executable, "-I", "-S", __file__], words)


if __name__ == "__main__":
    sys.path.append(os.path.dirname(__file__))
    sys.exit(perform(__import__("_native").command, sys.argv[1:]))
