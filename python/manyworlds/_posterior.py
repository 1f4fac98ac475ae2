"""The result of an inference, for pandas, ArviZ and notebooks."""

from __future__ import annotations

import html
import importlib
import math
import re
import warnings
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ._errors import Error, ScriptWarning
from ._native import Value

if TYPE_CHECKING:
    import pandas

# The columns of the draws that are no numbers of the result.
_BOOKKEEPING = ("chain", "draw", "weight")
_SHOWN_ROWS = 40
_INDEXED_NAME = re.compile(r"(.*?)((?:\[\d+\])*)", re.DOTALL)


class Posterior:
    """Weighted values, as the functions of `infer` give them. It can be an input of another script.

    `mean`, `sd`, `quantile` and `prob` raise `unconverged` rather than give a figure that is known to be
    wrong. `posterior["slope"]` is the posterior of one field, or of one item.
    """

    def __init__(self, value: Value) -> None:
        self._value = value

    def _compute(self, source: str, argument: object = None) -> Any:
        return self._value._compute(source, argument)

    @cached_property
    def values(self) -> list[Any]:
        """What the model gave in each draw."""
        return list(self._compute("it.values"))

    @cached_property
    def weights(self) -> list[float]:
        """The probability of each of the values."""
        return list(self._compute("it.weights"))

    @property
    def method(self) -> str:
        """The method that found it."""
        return str(self._compute("it.method"))

    @property
    def unconverged(self) -> str | None:
        """Why its figures are known to be wrong, if they are."""
        reason: str | None = self._compute("it.unconverged")
        return reason

    def __getitem__(self, key: str | int) -> Posterior:
        has_field = 'it.values.some(|value| type_of(value) == "map" && argument in value)'
        if isinstance(key, str) and not self._compute(has_field, key):
            raise KeyError(key)
        part: Posterior = self._compute("it.map(|value| value[argument])", key)
        return part

    # Without this, Python would iterate by indexing.
    __iter__ = None

    def mean(self) -> float:
        """The weighted mean. Booleans count as 0 and 1."""
        return float(self._compute("it.mean()"))

    def sd(self) -> float:
        """The weighted standard deviation."""
        return float(self._compute("it.sd()"))

    def quantile(self, share: float) -> Any:
        """The smallest value with this share of the weight at or below it."""
        return self._compute("it.quantile(argument)", share)

    def prob(self, value: object) -> float:
        """The probability of exactly this value."""
        return float(self._compute("it.prob(argument)", value))

    def best(self) -> Any:
        """The value whose own path scored highest."""
        return self._compute("it.best()")

    def summary(self) -> dict[str, Any]:
        """Its figures and diagnostics, such as `ess`, `r_hat` and `log_evidence`."""
        return dict(self._compute("it.summary()"))

    def table(self) -> list[dict[str, Any]]:
        """`{name, mean, sd, q05, q50, q95, ess, r_hat, mcse}` for each number at any depth of the result."""
        return list(self._compute("it.table()"))

    def draws(self) -> list[dict[str, Any]]:
        """One flat dict for each draw, with `chain`, `draw` and `weight`."""
        return list(self._compute("it.draws()"))

    def to_svg(self) -> str:
        """A picture: densities and traces, or a band over an array."""
        return str(self._compute("it.to_svg()"))

    def to_pandas(self) -> pandas.DataFrame:
        """The draws as a `DataFrame`, with a column for each number. Mind the column `weight`."""
        self._warn_if_unconverged()
        frame = _require("pandas").DataFrame(self.draws())
        numbers = sorted(set(frame.columns) - set(_BOOKKEEPING), key=_split_name)
        ordered: pandas.DataFrame = frame[[*_BOOKKEEPING, *numbers]]
        return ordered

    def to_arviz(self) -> Any:
        """The draws as ArviZ's inference data, by chain and draw, with arrays as further dimensions.

        ArviZ knows no weights, so draws whose weights differ are resampled.
        """
        self._warn_if_unconverged()
        arviz = _require("arviz")
        chains = _equally_weighted_chains(self.draws())
        variables = _variables(chains)
        if int(arviz.__version__.split(".")[0]) < 1:
            return arviz.from_dict(posterior=variables)
        return arviz.from_dict({"posterior": variables})

    def _warn_if_unconverged(self) -> None:
        if reason := self.unconverged:
            warnings.warn(f"unconverged: {reason}", ScriptWarning, stacklevel=3)

    def __repr__(self) -> str:
        return str(self._value)

    def _repr_html_(self) -> str:
        lines = repr(self).splitlines()
        text = "\n".join(lines if len(lines) <= _SHOWN_ROWS else [*lines[:_SHOWN_ROWS], "..."])
        shown = f"<pre>{html.escape(text)}</pre>"
        try:
            return shown + self.to_svg()
        except Error:
            # A result without numbers has no picture.
            return shown


def _require(package: str) -> ModuleType:
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ModuleNotFoundError(f"this needs {package}: `pip install {package}`", name=package) from None


def _split_name(name: str) -> tuple[str, tuple[int, ...]]:
    """`beta[2][0]` as `("beta", (2, 0))`."""
    match = _INDEXED_NAME.fullmatch(name)
    assert match is not None
    return match[1], tuple(int(index) for index in re.findall(r"\d+", match[2]))


def _equally_weighted_chains(draws: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """The draws by chain, all of one length."""
    weights = [draw["weight"] for draw in draws]
    if not math.isclose(min(weights), max(weights), rel_tol=1e-9):
        return [_resample(draws, weights)]
    chains: dict[int, list[dict[str, Any]]] = {}
    for draw in draws:
        chains.setdefault(draw["chain"], []).append(draw)
    length = min(len(chain) for chain in chains.values())
    return [chain[:length] for chain in chains.values()]


def _resample(draws: list[dict[str, Any]], weights: list[float]) -> list[dict[str, Any]]:
    """Systematic resampling. A few exact values are repeated until their shares are close."""
    numpy = _require("numpy")
    count = max(len(draws), 4000)
    cumulative = numpy.cumsum(weights)
    points = (numpy.arange(count) + 0.5) / count * cumulative[-1]
    return [draws[index] for index in numpy.searchsorted(cumulative, points)]


def _variables(chains: list[list[dict[str, Any]]]) -> dict[str, Any]:
    """An array for each name, by chain, draw and index. A number that a draw lacks is NaN."""
    numpy = _require("numpy")
    names = {name for chain in chains for draw in chain for name in draw} - set(_BOOKKEEPING)
    groups: dict[tuple[str, int], dict[tuple[int, ...], Any]] = {}
    for name in sorted(names):
        cells = [[draw.get(name) for draw in chain] for chain in chains]
        column = numpy.array([[math.nan if cell is None else cell for cell in chain] for chain in cells])
        base, index = _split_name(name)
        groups.setdefault((base or "value", len(index)), {})[index] = column

    variables: dict[str, Any] = {}
    for (base, rank), columns in groups.items():
        # A field may be a number in some draws, and an array in others.
        name = base + "[]" * rank if base in variables else base
        variables[name] = _stack(columns)
    return variables


def _stack(columns: dict[tuple[int, ...], Any]) -> Any:
    numpy = _require("numpy")
    shape = tuple(max(axis) + 1 for axis in zip(*columns, strict=True))
    first = next(iter(columns.values()))
    dtype = numpy.result_type(*{column.dtype for column in columns.values()})
    if len(columns) == math.prod(shape):
        stacked = numpy.empty(first.shape + shape, dtype)
    else:
        stacked = numpy.full(first.shape + shape, math.nan, float if dtype.kind in "bif" else object)
    for index, column in columns.items():
        stacked[(..., *index)] = column
    return stacked
