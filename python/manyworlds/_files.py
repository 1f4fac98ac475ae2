"""Between real folders and a world's `fs`."""

from __future__ import annotations

import os
from typing import Literal, NamedTuple

from ._handle import Handle


class FolderChoices(NamedTuple):
    """How a folder is read or written."""

    dry_run: bool
    all: bool
    at: str | None = None
    replace: bool = False
    overwrite: bool = False
    on_conflict: str | None = None


class FileMethods(Handle):
    """The methods of `World` about folders."""

    def import_folder(
        self,
        folder: str | os.PathLike[str],
        *,
        at: str | None = None,
        on_conflict: Literal["folder", "world"] | None = None,
        replace: bool = False,
        all: bool = False,
        dry_run: bool = False,
    ) -> list[dict[str, str]]:
        """Mirrors a folder in `fs`, or takes in its edits, and lists `{path, action}`.

        Args:
            at: The directory of the world under which it is mirrored.
            on_conflict: Whose lines stay where both have changed the same ones.
            replace: Mirrors it in place of the folder that was there, as after a move.
            all: Also takes what its `.gitignore` files name.
            dry_run: Only lists the changes.
        """
        choices = FolderChoices(dry_run, all, at=at, replace=replace, on_conflict=on_conflict)
        return self._native.import_folder(folder, choices)

    def export_folder(
        self,
        folder: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        all: bool = False,
        dry_run: bool = False,
    ) -> list[dict[str, str]]:
        """Writes `fs` to its mirror, or a copy to another folder, and lists `{path, action}`.

        With `overwrite`, a copy replaces files that it did not write. The rest is as for `import_folder`.
        """
        return self._native.export_folder(folder, FolderChoices(dry_run, all, overwrite=overwrite))

    def patch(self) -> bytes:
        """What this fork has changed in its files, as `git apply` takes it."""
        return self._native.patch()
