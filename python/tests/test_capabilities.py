from __future__ import annotations

import asyncio
import contextvars
import functools
import gc
import sqlite3
import threading
import weakref

import pytest
from helpers import raises

import manyworlds


def test_a_fork_pays_for_its_calls_and_returns_the_rest(host):
    @host.capability("shop", effects=["shop"], cost={"calls": 1})
    def price(item: str, count: int = 1) -> float:
        """The price of an item."""
        return 4.0 * count

    main = host.main()
    main.mint({"calls": 10})
    draft = main.fork(grant={"calls": 2})
    draft.eval("kb::put(item, shop::price(item))", inputs={"item": "tea"})
    assert draft.diff() == [{"system": "kb", "key": "tea", "before": None, "after": 4.0}]
    draft.merge()
    assert main.balance() == {"calls": 9}
    assert main.totals() == {"minted": {"calls": 10}, "spent": {"calls": 1}, "held": {"calls": 9}}
    assert [(it["capability"], it["args"], it["result"]) for it in main.receipts()] == [
        ("shop::price", ["tea"], 4.0)
    ]
    for text in ["shop::price(item, count?)", "The price of an item.", "item: str, count: int", "float"]:
        assert text in main.help("shop")
    assert price("tea", 2) == 8.0

    with raises("budget_exceeded"):
        main.fork().eval('shop::price("tea")')
    with raises("effect_denied"), main.fork(effects=[], grant={"calls": 1}) as harmless:
        harmless.eval('shop::price("tea")')
    with raises("bad_argument", "`count` must have the type i64"):
        main.eval('shop::price("tea", "2")')
    assert main.balance() == {"calls": 9}


def test_signatures_say_what_a_call_may_give(host):
    @host.capability("test")
    def join(first: str | None, *rest: float, separator="-"):
        return separator.join(map(str, [first, *rest]))

    host.capability("test", name="add_one")(functools.partial(lambda a, b: a + b, 1))
    host.capability("test")(max)
    main = host.main()
    assert main.eval("[test::join((), 1, 2.5), test::add_one(2), test::max(1, 4)]") == ["None-1-2.5", 3, 4]
    with raises("bad_argument", "`rest`"):
        main.eval('test::join("a", 1, "b")')
    with raises("runtime"):
        main.eval("test::join()")


def test_a_mistake_in_a_declaration_is_raised_at_once(host):
    host.capability("test", name="f")(lambda: 1)
    with raises("bad_argument", "two capabilities"):
        host.capability("test", name="f")(lambda: 2)
    with raises("bad_argument", "signature"):
        host.capability("test")(lambda: 2)
    with raises("bad_argument", "reserves"):
        host.capability("test", name="new")(lambda: 2)
    with raises("bad_argument", "keyword"):
        host.capability("test", name="g")(lambda *, needed: 2)
    with raises("bad_argument", "namespace"):
        host.capability(lambda: 2)
    assert host.main().eval("test::f()") == 1


def test_a_capability_can_be_added_to_worlds_that_exist(host):
    main = host.main()
    first_draw = main.eval("let n = 2; sample(normal(0, 1))")
    fork = main.fork()
    narrow = main.fork(capabilities=["kb"])
    host.capability("late", name="double", effects=["late"])(lambda x: 2 * x)
    assert main.eval("late::double(n)") == fork.eval("late::double(n)") == 4
    assert main.eval("sample(normal(0, 1))") != first_draw
    with raises("not_granted"):
        narrow.eval("late::double(n)")
    fork.eval('kb::put("a", 1)')
    fork.merge()
    assert main.eval('kb::get("a")') == 1


@pytest.mark.parametrize("kind", ["plain", "threaded", "async"])
def test_an_exception_is_the_cause_and_a_script_can_catch_it(host, kind):
    failure = ValueError("no tea")

    def fail():
        raise failure

    async def fail_async():
        raise failure

    function = fail_async if kind == "async" else fail
    host.capability("test", name="fail", effects=["test"], threaded=kind == "threaded")(function)
    main = host.main()
    for script in ["\ntest::fail()", "\nworld::map([1], |x| test::fail())"]:
        with raises("tool_failed", "ValueError: no tea") as caught:
            main.eval(script)
        assert caught.value.__cause__ is failure
        assert caught.value.line == 2
    assert main.eval("let code; try { test::fail() } catch (e) { code = e.code } code") == "tool_failed"


@pytest.mark.parametrize("is_async", [False, True])
def test_no_script_can_catch_an_exit(host, is_async):
    def leave():
        raise SystemExit(3)

    async def leave_async():
        raise SystemExit(3)

    host.capability("test", name="leave")(leave_async if is_async else leave)
    main = host.main()
    for _ in range(2):
        with pytest.raises(SystemExit):
            main.eval('kb::put("a", 1); try { test::leave() } catch { }')
    assert main.eval('kb::get("a")') is None


def test_a_result_that_is_not_data_is_refused_by_name(host):
    host.capability("test", name="big")(lambda: [2**64])
    with raises("not_data", "the result of `test::big` at [0]"):
        host.main().eval("test::big()")


def test_a_plain_function_runs_on_the_callers_thread(host):
    database = sqlite3.connect(":memory:")
    host.capability("sql", name="one")(lambda text: database.execute(text).fetchone())
    assert host.main().eval('sql::one("select 1, 2")') == [1, 2]
    database.close()


def test_every_kind_of_call_has_the_callers_context(host):
    tenant = contextvars.ContextVar("tenant")
    host.capability("test", name="plain")(lambda: tenant.get())

    @host.capability("test")
    async def waiting():
        return tenant.get()

    tenant.set("ada")
    script = "[test::plain(), test::waiting()] + world::map([1], |x| test::plain())"
    assert host.main().eval(script) == ["ada"] * 3
    assert asyncio.run(host.main().eval_async(script)) == ["ada"] * 3


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("is_awaited", [False, True])
def test_calls_overlap_in_a_map(host, is_async, is_awaited):
    # No call ends before all have begun.
    barrier = threading.Barrier(12, timeout=30)

    def meet(x):
        barrier.wait()
        return x

    arrived = []

    async def meet_async(x):
        arrived.append(x)
        while len(arrived) < 12:
            await asyncio.sleep(0.001)
        return x

    host.capability("test", name="meet", effects=["test"])(meet_async if is_async else meet)
    main = host.main()
    script = "world::map((0..12).to_array(), |x| test::meet(x))"
    assert (asyncio.run(main.eval_async(script)) if is_awaited else main.eval(script)) == list(range(12))


def test_an_async_function_runs_on_the_callers_loop(host):
    loops = []

    async def note():
        loops.append(asyncio.get_running_loop())

    # A wrapper hides that it is a coroutine function.
    host.capability("test", name="note")(lambda: note())

    async def scenario():
        await host.main().eval_async("test::note()")
        assert loops == [asyncio.get_running_loop()]
        # As in a notebook, whose loop is blocked meanwhile.
        host.main().eval("test::note()")
        assert len(set(loops)) == 2

    asyncio.run(scenario())


def test_a_function_can_report_its_cost(host):
    calls = []

    @host.capability("model", effects=["model"], cost={"tokens": 100})
    def ask(call: manyworlds.Call, prompt: str):
        call.report_cost("tokens", len(prompt))
        calls.append(call)
        return call.key

    main = host.main()
    main.mint({"tokens": 100})
    assert main.eval('model::ask("four")') == main.receipts()[0]["key"]
    assert main.balance() == {"tokens": 96}
    with raises("cancelled"):
        calls[0].check_limits()


def test_a_host_that_its_own_capability_refers_to_is_collected(tmp_path):
    def open_and_forget():
        host = manyworlds.Host(tmp_path)
        main = host.main()
        host.capability("test", name="name")(lambda: main.name)
        assert main.eval("test::name()") == "main"
        return weakref.ref(host)

    reference = open_and_forget()
    gc.collect()
    assert reference() is None
    manyworlds.Host(tmp_path).close()


@pytest.mark.parametrize("threaded", [False, True])
def test_a_call_whose_result_is_no_data_is_not_made_again(host, main, threaded):
    charges = []

    @host.capability("bank", effects=["bank"], threaded=threaded)
    def charge():
        charges.append(5)
        return {"amount": object()}

    with raises("not_data"):
        main.run("bank::charge()", name="job")
    with raises("uncertain_call"):
        main.resume("job")
    assert main.resume("job", answer=5).value == 5
    assert charges == [5]
