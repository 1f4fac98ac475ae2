"""The `python` blocks of one page run in order, in one scratch folder."""

import doctest
import re
from pathlib import Path

import pytest

import manyworlds

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "python/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return list(re.finditer(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page):
        # A traceback then has the page's own line numbers.
        padding = "\n" * block.string.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], page, "exec"), names)  # noqa: S102


def test_the_packages_own_example_runs():
    assert doctest.testmod(manyworlds) == (0, 4)


def test_all_that_is_public_has_a_docstring():
    for name in manyworlds.__all__:
        kind = getattr(manyworlds, name)
        assert kind.__doc__, name
        for member in vars(kind).keys() | (dir(kind) if kind is manyworlds.World else set()):
            value = getattr(kind, member)
            if not member.startswith("_") and (callable(value) or isinstance(value, property)):
                assert value.__doc__, f"{name}.{member}"
