"""Times the Python package beside Monty, in one run: `python benches/peers/monty.py`.

It needs a release build of the package, and `pydantic-monty`. Monty's pool of workers is started
beforehand, and its start is not counted. The two take turns, and each figure is a median.
"""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack
from typing import Any, NamedTuple

import manyworlds
from pydantic_monty import AsyncMonty, Monty

ROUNDS = 15
CALLS = 1000
RECORDS = [{"id": i, "name": f"item {i}", "price": i / 4, "sold": i % 2 == 0} for i in range(10_000)]


class Row(NamedTuple):
    """One job in both sandboxes. It is timed `repeats` times on end, and stands for so many `operations`."""

    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    expected: object
    repeats: int
    operations: int = 1


def increment(x: int) -> int:
    return x + 1


async def increment_async(x: int) -> int:
    return x + 1


def our_loop(function: str) -> str:
    return f"let n = 0; for i in 0..{CALLS} {{ n = app::{function}(n); }} n"


def their_loop(call: str) -> str:
    return f"n = 0\nfor i in range({CALLS}):\n    n = {call}(n)\nn"


def new_sandbox(pool: Monty) -> Row:
    def ours() -> Any:
        with manyworlds.Host() as host:
            return host.main().eval("1 + 2")

    def theirs() -> Any:
        with pool.checkout() as session:
            return session.feed_run("1 + 2")

    return Row("A new sandbox, one evaluation", ours, theirs, 3, repeats=200)


def warm_rows(pool: Monty, stack: ExitStack) -> list[Row]:
    host = stack.enter_context(manyworlds.Host())
    # With an effect, so that each call leaves a receipt.
    host.capability("app", effects=["app"])(increment)
    main = host.main()
    session = stack.enter_context(pool.checkout(limits={"max_suspensions": 10**9}))
    return [
        Row(
            "An evaluation in a warm one",
            lambda: main.eval("x + 2", inputs={"x": 1}),
            lambda: session.feed_run("x + 2", inputs={"x": 1}),
            3,
            repeats=500,
        ),
        Row(
            "A call to a Python function",
            lambda: main.eval(our_loop("increment")),
            lambda: session.feed_run(their_loop("increment"), external_lookup={"increment": increment}),
            CALLS,
            repeats=1,
            operations=CALLS,
        ),
        Row(
            "10,000 records in and out",
            lambda: main.eval("rows", inputs={"rows": RECORDS}),
            lambda: session.feed_run("rows", inputs={"rows": RECORDS}),
            RECORDS,
            repeats=2,
        ),
    ]


def copying(pool: Monty, stack: ExitStack) -> Row:
    main = stack.enter_context(manyworlds.Host()).main()
    main.set("rows", RECORDS)
    session = stack.enter_context(pool.checkout())
    session.feed_run("None", inputs={"rows": RECORDS})

    def ours() -> Any:
        with main.fork() as copy:
            return copy.eval("rows.len()")

    def theirs() -> Any:
        with pool.checkout() as copy:
            copy.load_session(session.dump())
            return copy.feed_run("len(rows)")

    return Row("Copying a sandbox that holds them", ours, theirs, len(RECORDS), repeats=5)


def async_rows(stack: ExitStack) -> list[Row]:
    loop = asyncio.new_event_loop()
    stack.callback(loop.close)
    theirs = AsyncExitStack()
    stack.callback(lambda: loop.run_until_complete(theirs.aclose()))

    async def open_session() -> Any:
        pool = await theirs.enter_async_context(AsyncMonty(max_processes=1))
        return await theirs.enter_async_context(pool.checkout(limits={"max_suspensions": 10**9}))

    session = loop.run_until_complete(open_session())
    host = stack.enter_context(manyworlds.Host())
    host.capability("app", effects=["app"])(increment)
    host.capability("app", effects=["app"])(increment_async)
    main = host.main()
    functions = {"increment": increment, "increment_async": increment_async}

    def on_loop(job: Callable[[], Awaitable[Any]], times: int = 1) -> Callable[[], Any]:
        async def repeat() -> Any:
            return [await job() for _ in range(times)][-1]

        return lambda: loop.run_until_complete(repeat())

    def calls(name: str, function: str, their_call: str) -> Row:
        return Row(
            name,
            on_loop(lambda: main.eval_async(our_loop(function))),
            on_loop(lambda: session.feed_run(their_loop(their_call), external_lookup=functions)),
            CALLS,
            repeats=1,
            operations=CALLS,
        )

    return [
        Row(
            "Under asyncio: an evaluation",
            on_loop(lambda: main.eval_async("x + 2", inputs={"x": 1}), times=500),
            on_loop(lambda: session.feed_run("x + 2", inputs={"x": 1}), times=500),
            3,
            repeats=1,
            operations=500,
        ),
        calls("A call to a plain function", "increment", "increment"),
        calls("A call to an async function", "increment_async", "await increment_async"),
    ]


def microseconds(job: Callable[[], Any], row: Row) -> float:
    began = time.perf_counter()
    for _ in range(row.repeats):
        job()
    return (time.perf_counter() - began) * 1e6 / row.repeats / row.operations


def main() -> None:
    with Monty(max_processes=4) as pool, ExitStack() as stack:
        print(f"{'':36}{'manyworlds':>14}{'Monty':>14}{'ratio':>8}")
        for row in [new_sandbox(pool), *warm_rows(pool, stack), copying(pool, stack), *async_rows(stack)]:
            assert row.ours() == row.theirs() == row.expected, row.name
            rounds = [(microseconds(row.ours, row), microseconds(row.theirs, row)) for _ in range(ROUNDS)]
            ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
            print(f"{row.name:36}{ours:11.1f} µs{theirs:11.1f} µs{theirs / ours:8.1f}")


if __name__ == "__main__":
    main()
