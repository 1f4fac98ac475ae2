"""The `manyworlds` command."""

import sys

from . import _native, _worker


def main() -> int:
    """Performs this process's command line, and gives its exit status."""
    return _worker.perform(_native.command, ["manyworlds", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
