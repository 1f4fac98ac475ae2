import dataclasses
import enum
import math
import pickle
import random
import types

import numpy
import pandas
import pytest
from helpers import raises

import manyworlds

SCALARS = [None, True, False, 0, 2**63 - 1, -(2**63), 2**53 + 1, 1.0, -0.0, math.inf, math.nan, 5e-324]
TEXTS = ["", "a\0b", "é😀" * 20, b"", b"\xff\x00"]


def generate(rng, depth):
    choice = rng.randrange(3) if depth else 0
    size = rng.choice([0, 1, 3, 20])
    if choice == 1:
        return [generate(rng, depth - 1) for _ in range(size)]
    if choice == 2:
        return {f"key {at:02}": generate(rng, depth - 1) for at in range(size)}
    return rng.choice(SCALARS + TEXTS)


def test_values_cross_exactly_as_inputs_results_and_arguments(host):
    seen = []

    @host.capability("test", effects=["test"])
    def echo(value):
        seen.append(value)
        return value

    main = host.main()
    rng = random.Random(1)
    for value in SCALARS + TEXTS + [generate(rng, 3) for _ in range(50)]:
        # `repr` tells 1 from 1.0 and True, and a NaN equals itself in it.
        assert repr(main.eval("test::echo(x)", {"x": value})) == repr(value)
        assert repr(seen.pop()) == repr(value)


def test_scripts_see_the_types_that_they_would_expect(main):
    inputs = {"xs": [None, True, 1, 1.0, "a", b"a", (1,), {}]}
    expected = ["()", "bool", "i64", "f64", "string", "blob", "array", "map"]
    assert main.eval("xs.map(|x| type_of(x))", inputs) == expected
    assert main.eval("'é'") == "é"


@dataclasses.dataclass
class Point:
    x: int


class Colour(enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (Point(1), {"x": 1}),
        (Colour.RED, "red"),
        (range(2), [0, 1]),
        (bytearray(b"a"), b"a"),
        (types.MappingProxyType({"a": 1}), {"a": 1}),
        (numpy.eye(2), [[1.0, 0.0], [0.0, 1.0]]),
        (numpy.int32(3), 3),
        (numpy.float64(0.5), 0.5),
        (numpy.True_, True),
        (pandas.Series([1, 2]), [1, 2]),
        (pandas.DataFrame({"a": [1], "b": ["x"]}), [{"a": 1, "b": "x"}]),
    ],
)
def test_other_containers_become_plain_data(main, given, expected):
    assert repr(main.eval("x", {"x": given})) == repr(expected)


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (2**63, "`x` is an integer that does not fit in 64 bits"),
        ({"rows": [1, -(10**5000)]}, '`x` at ["rows"][1] is an integer'),
        (numpy.uint64(2**64 - 1), "64 bits"),
        ({1: 2}, "key of the type `int`"),
        ([{1}], "at [0] has the type `set`"),
        (object(), "`object`"),
        (numpy.array([0], "datetime64[ns]"), "datetime64[ns]"),
        (numpy.zeros(1, [("when", "datetime64[ns]"), ("n", "i8")]), "has times"),
        ("\ud800", "surrogate"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_cross_is_refused_by_name(main, given, text):
    with raises("not_data", text):
        main.eval("x", {"x": given})


def test_a_value_that_contains_itself_is_refused(main):
    loop = []
    loop.extend([loop, loop])
    with raises("limit_depth", "contains itself"):
        main.eval("x", {"x": loop})


def test_what_is_not_data_can_be_shown_and_passed_back(main):
    distribution = main.eval("normal(0, 1)")
    assert isinstance(distribution, manyworlds.Value)
    assert "normal" in repr(distribution)
    assert main.eval("cdf(d, 0.0)", {"d": distribution}) == 0.5
    with raises("not_data", "closure"):
        main.eval("f", {"f": main.eval("|| 1")})


def test_an_error_has_its_place_and_survives_pickling(main):
    with raises("runtime") as caught:
        main.eval("let total = 1;\ntotl", label="sums.rhai")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.source, error.line, error.column) == ("runtime", "sums.rhai", 2, 1)
    assert "total" in error.hint
    assert "2 | totl" in error.report


def test_output_is_printed_or_kept(main, capsys):
    assert main.eval('print("a"); 1') == 1
    outcome = main.evaluate('print("b"); throw "no"')
    assert (outcome.value, outcome.error.code, outcome.output) == (None, "thrown", "b\n")
    assert capsys.readouterr().out == "a\n"


def test_variables_are_read_and_written(main):
    main.set("nothing", None)
    main.eval("let n = 1; fn double(x) { 2 * x }")
    assert [main.get("n"), main.get("nothing", 5), main.get("absent", 5)] == [1, None, 5]
    assert (main.variables(), main.functions()) == (["n", "nothing"], ["double(x)"])


def test_check_finds_mistakes_without_running(main):
    check = main.check("let half = 1 / 2; kb::put(key, 1);\nkb::delte(key)", {"key": "a"})
    assert [(error.line, error.hint) for error in check.errors] == [(2, "did you mean `kb::delete`?")]
    assert check.warnings[0]["kind"] == "integer_division"
    assert main.eval('kb::get("a")') is None
