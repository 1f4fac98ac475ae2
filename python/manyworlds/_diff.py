"""What a fork has changed, as data that also draws itself."""

from __future__ import annotations

import html
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# What a drawing shows at most. It says what it leaves out.
_SHOWN_CHANGES = 200
_SHOWN_LINES = 400
_SHOWN_CHARACTERS = 2000
# Matching lines takes quadratic time at worst.
_MATCHED_LINES = 5000

_COLOURS = {"-": "rgba(255,0,0,.15)", "+": "rgba(0,200,0,.15)", "@": "rgba(0,100,255,.1)"}


class Diff(list[dict[str, Any]]):
    """A list of `{system, key, before, after}`, sorted by system and key.

    What is absent is None. If None is also what was stored, the entry has `added` and `removed` too.
    `str` gives it as text, and a notebook draws it.
    """

    def __str__(self) -> str:
        lines = [line for heading, body in self._sections() for line in [heading, *body]]
        return "\n".join(lines) or "no changes"

    def _repr_html_(self) -> str:
        parts = []
        for heading, body in self._sections():
            parts.append(f"<div><b>{html.escape(heading)}</b></div>")
            parts.extend(_draw_line(line) for line in body)
        return f"<pre>{''.join(parts) or 'no changes'}</pre>"

    def _sections(self) -> Iterator[tuple[str, list[str]]]:
        for change in self[:_SHOWN_CHANGES]:
            lines = _changed_lines(change)
            if len(lines) > _SHOWN_LINES:
                lines[_SHOWN_LINES:] = [f"... and {len(lines) - _SHOWN_LINES} more lines"]
            yield _printable(f"{change['system']} {change['key']}"), [_printable(line) for line in lines]
        if len(self) > _SHOWN_CHANGES:
            yield f"... and {len(self) - _SHOWN_CHANGES} more changes", []


@dataclass(frozen=True)
class Review:
    """A fork's changes as they stand.

    Attributes:
        changes: What `diff` gives.
        conflicts: What `conflicts` gives.
        token: `merge(reviewed=token)` raises `stale_review` unless both are still the same.
        proposal: `{id, by, why, authors, checks, host_checks, comments}`, if the fork has been proposed
            or commented on.
    """

    changes: Diff
    conflicts: list[dict[str, Any]]
    token: str
    proposal: dict[str, Any] | None

    def _repr_html_(self) -> str:
        conflicts = [f"conflict: {conflict!r}" for conflict in self.conflicts]
        about = [] if self.proposal is None else _proposal_lines(self.proposal)
        return _draw_notes(about) + self.changes._repr_html_() + _draw_notes(conflicts)


def _proposal_lines(proposal: dict[str, Any]) -> list[str]:
    lines = [f"why: {proposal['why']}"] if proposal["why"] else []
    lines.extend(f"author: {author}" for author in proposal["authors"])
    lines.extend(f"check: {check}" for check in proposal["checks"] + proposal["host_checks"])
    lines.extend(f"comment by {it['by']}: {it['text']}" for it in proposal["comments"])
    return lines


def _draw_notes(lines: list[str]) -> str:
    text = "\n".join(_printable(line) for line in lines)
    return f"<pre>{html.escape(text)}</pre>" if lines else ""


def _changed_lines(change: dict[str, Any]) -> list[str]:
    before = change["before"]
    after = change["after"]
    is_added = change.get("added", before is None)
    is_removed = change.get("removed", after is None)
    sides = [side for side, is_absent in [(before, is_added), (after, is_removed)] if not is_absent]
    is_text = all(isinstance(side, str) for side in sides)
    if is_text and (change["system"] == "fs" or any("\n" in side for side in sides)):
        return _hunks(before or "", after or "")
    return ([] if is_added else [f"-{before!r}"]) + ([] if is_removed else [f"+{after!r}"])


def _hunks(before: str, after: str) -> list[str]:
    import difflib

    old = before.split("\n") if before else []
    new = after.split("\n") if after else []
    if max(len(old), len(new)) > _MATCHED_LINES and old and new:
        return [f"... {len(old)} lines become {len(new)}; `patch()` gives the changes"]
    # The first two lines would name the files.
    return list(difflib.unified_diff(old, new, lineterm=""))[2:]


def _printable(line: str) -> str:
    """One line, in which nothing that a script wrote can move the cursor or turn the text round."""
    if len(line) > _SHOWN_CHARACTERS:
        line = f"{line[:_SHOWN_CHARACTERS]}... and {len(line) - _SHOWN_CHARACTERS} more characters"
    return "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in line)


def _draw_line(line: str) -> str:
    colour = _COLOURS.get(line[:1], "none")
    return f'<div style="background:{colour}">{html.escape(line)}</div>'
