import _thread
import asyncio
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import raises

import manyworlds

ENDLESS = {
    "loop": "loop { try { loop {} } catch {} }",
    "map": "world::map([1, 2, 3], |x| { loop {} })",
    "fit": "infer::smc_infer(|| { loop { observe(normal(sample(normal(0, 1)), 1), 0.5); } }, 1000)",
    "chains": "infer::kernel_infer(|| sample(normal(0, 1)), 10, #{burn: 2000000000})",
    "sleep": "clock::sleep(1000)",
    "plain": "test::block()",
    "threads": "world::map([1, 2], |x| test::block())",
    "async": "test::wait()",
}

INTERRUPTED = """
import asyncio, signal, sys, time, manyworlds
signal.signal(signal.SIGINT, signal.default_int_handler)
host = manyworlds.Host(limits={"seconds": None})
host.capability("test", name="ready")(lambda: print("ready", flush=True))
host.capability("test", name="block")(lambda: time.sleep(1000))
host.capability("test", name="wait")(lambda: asyncio.sleep(1000))
main = host.main()
try:
    main.eval('kb::put("a", 1); test::ready();' + sys.argv[1])
except KeyboardInterrupt:
    print(main.eval('kb::get("a")'))
"""


@pytest.mark.parametrize("script", ENDLESS.values(), ids=ENDLESS)
def test_ctrl_c_stops_a_script_and_rolls_it_back(script):
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED, script],
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == "None\n"
            assert process.returncode == 0
        finally:
            process.kill()


@pytest.fixture
def began(host):
    """Is set once a script has called `test::ready`. `test::block` returns when the test has ended."""
    began = threading.Event()
    ended = threading.Event()
    host.capability("test", name="ready")(began.set)
    host.capability("test", name="block")(lambda: ended.wait())
    host.capability("test", name="wait")(lambda: asyncio.sleep(1000))
    yield began
    ended.set()


@pytest.mark.parametrize("script", ENDLESS.values(), ids=ENDLESS)
def test_cancelling_a_task_stops_its_script_and_rolls_it_back(main, began, script):
    async def scenario():
        task = asyncio.create_task(main.eval_async(f'kb::put("a", 1); test::ready(); {script}'))
        await asyncio.to_thread(began.wait)
        await asyncio.sleep(0.05)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert main.eval('kb::get("a")') is None

    asyncio.run(scenario())


def test_the_time_limit_cancels_an_async_function_and_leaves_a_threaded_one():
    host = manyworlds.Host(limits={"seconds": 0.5})
    cancelled = threading.Event()
    release = threading.Event()
    host.capability("test", name="block", threaded=True)(lambda: release.wait())

    @host.capability("test")
    async def wait():
        try:
            await asyncio.sleep(1000)
        finally:
            cancelled.set()

    for script in ["test::wait()", "test::block()"]:
        with raises("limit_time"):
            host.main().eval(script)
    assert cancelled.wait(30)
    release.set()


def test_other_threads_run_while_a_script_does(main, began):
    fork = main.fork()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(fork.eval, "test::ready(); loop {}")
        began.wait()
        assert main.eval("1 + 1") == 2
        fork.discard()
        assert running.exception().code == "cancelled"


def test_evaluations_in_one_world_take_turns(host, main):
    host.capability("test", name="pause")(lambda: asyncio.sleep(0.001))
    main.set("n", 0)

    async def scenario():
        await asyncio.gather(*(main.eval_async("let m = n; test::pause(); n = m + 1") for _ in range(50)))

    asyncio.run(scenario())
    assert main.get("n") == 50


REENTRIES = {
    "eval": lambda world: world.eval("1"),
    "another handle": lambda world: world.host.main().named("draft").eval("1"),
    "async": lambda world: world.eval_async("1"),
    "fork": lambda world: world.fork(),
    "set": lambda world: world.set("a", 1),
    "merge": lambda world: world.merge(),
    "discard": lambda world: world.discard(),
    "run": lambda world: world.run("1"),
    "close": lambda world: world.host.close(),
    "by way of another world": lambda world: world.parent.eval("test::direct()"),
}


@pytest.mark.parametrize("reenter", REENTRIES.values(), ids=REENTRIES)
@pytest.mark.parametrize("script", ["test::again()", "world::map([1], |x| test::again())"])
def test_a_capability_cannot_reenter_its_world(host, main, reenter, script):
    draft = main.fork("draft")
    host.capability("test", name="again")(lambda: reenter(draft))
    host.capability("test", name="direct")(lambda: draft.eval("1"))
    with raises("tool_failed", "cannot re-enter"):
        draft.eval(script)
    with raises("tool_failed", "cannot re-enter"):
        asyncio.run(draft.eval_async(script))
    assert draft.eval("1") == 1


def test_a_capability_can_use_another_world_and_read_its_own(host, main):
    main.set("n", 1)
    other = main.fork()
    host.capability("test", name="ask")(lambda: other.eval("n + 1") + main.get("n"))
    assert main.eval("n = 10; test::ask()") == 3


def test_reentry_from_a_thread_of_its_own_ends_at_the_time_limit():
    host = manyworlds.Host(limits={"seconds": 0.5})
    main = host.main()

    @host.capability("test")
    def again():
        with ThreadPoolExecutor() as pool:
            return pool.submit(main.eval, "1").result()

    with raises("limit_time"):
        main.eval("test::again()")


def test_blocking_the_loop_that_a_world_waits_for_is_an_error(main, began):
    async def scenario():
        task = asyncio.create_task(main.eval_async("test::ready(); test::wait()"))
        await asyncio.to_thread(began.wait)
        with raises("not_owner", "event loop"):
            main.eval("1")
        task.cancel()

    asyncio.run(scenario())


@pytest.mark.parametrize("script", ["loop {}", "let xs = (0..300000).map(|i| [i]); loop {}"])
def test_closing_stops_scripts_and_frees_the_home_at_once(tmp_path, script):
    host = manyworlds.Host(tmp_path)
    began = threading.Event()
    host.capability("test", name="ready")(began.set)
    main = host.main()
    main.eval('kb::put("a", 1)')
    held = [main.fork(), main.fork("draft"), main.eval("world::snapshot()"), main.eval("world::fork()")]
    with raises("home_locked"):
        manyworlds.Host(tmp_path)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(main.eval, 'kb::put("a", 2);' + script.replace("loop", "test::ready(); loop"))
        began.wait()
        host.close()
        with manyworlds.Host(tmp_path) as again:
            assert again.main().eval('kb::get("a")') == 1
        assert running.exception().code == "cancelled"
    with raises("already_settled", "closed"):
        held[0].eval("1")
    assert not held[1].is_open
    host.close()


def test_closing_does_not_wait_for_a_plain_function(tmp_path):
    host = manyworlds.Host(tmp_path)
    began = threading.Event()
    release = threading.Event()

    @host.capability("test", effects=["test"])
    def block():
        began.set()
        release.wait(60)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(host.main().run, 'kb::put("a", 1); test::block()', name="job")
        began.wait()
        host.close()
        assert not running.done()
        with manyworlds.Host(tmp_path) as again:
            release.set()
            assert running.exception().code == "cancelled"
            again.capability("test", effects=["test"])(block)
            assert again.main().eval('kb::get("a")') is None
            with raises("uncertain_call"):
                again.main().resume("job")


@pytest.mark.parametrize("method", ["eval_async", "run_async"])
def test_a_task_that_times_out_has_changed_nothing(main, method):
    async def scenario():
        for n in range(150):
            work = getattr(main, method)('kb::put("n", n)', {"n": n})
            try:
                await asyncio.wait_for(work, 0.0001 * (n % 30 + 1))
            except asyncio.TimeoutError:
                assert main.eval('kb::get("n")') != n
            else:
                assert main.eval('kb::get("n")') == n

    asyncio.run(scenario())


def test_a_cancellation_that_comes_too_late_gives_the_result_and_is_not_lost(main):
    results = []

    async def count():
        while True:
            results.append(await main.eval_async('counter::add("n", 1); 7'))

    async def scenario():
        main.eval('counter::add("n", 0)')
        task = asyncio.create_task(count())
        await asyncio.sleep(0)
        while main.eval('counter::get("n")') == 0:
            time.sleep(0.01)  # noqa: ASYNC251
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(scenario())
    assert results == [7]
    assert main.eval('counter::get("n")') == 1


@pytest.mark.skipif(sys.version_info < (3, 11), reason="it needs `asyncio.timeout`")
def test_a_timeout_that_comes_too_late_leaves_its_task_alone(main):
    def expire(timeout):
        while main.eval('kb::get("a")') is None:
            time.sleep(0.01)
        timeout.reschedule(0)

    async def scenario():
        async with asyncio.timeout(None) as timeout:
            asyncio.get_running_loop().call_soon(expire, timeout)
            assert await main.eval_async('kb::put("a", 1); 7') == 7
        await asyncio.sleep(0.01)
        assert asyncio.current_task().cancelling() == 0

    asyncio.run(scenario())


@pytest.mark.parametrize("method", ["eval", "run"])
def test_ctrl_c_just_before_the_end_of_a_script_rolls_it_back(host, main, method):
    # This is written in C, so the handler does not run within the call.
    host.capability("test", name="interrupt")(_thread.interrupt_main)
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            getattr(main, method)('kb::put("a", 1); test::interrupt()')
    finally:
        signal.signal(signal.SIGINT, former)
    assert main.eval('kb::get("a")') is None


def test_a_task_forks_and_settles_while_another_waits_for_a_capability(main, began):
    async def scenario():
        draft = main.fork()
        draft.eval('kb::put("a", 1)')
        busy = asyncio.create_task(main.eval_async("test::ready(); test::wait()"))
        await asyncio.to_thread(began.wait)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(main.fork_async("late"), 0.05)
        waiting = asyncio.gather(main.fork_async(purpose="next"), draft.merge_async())
        await asyncio.sleep(0.05)
        busy.cancel()
        fork, merged = await waiting
        assert merged["status"] == "merged"
        assert (await fork.discard_async())["status"] == "discarded"

    asyncio.run(scenario())
    assert main.worlds() == [main]
    assert main.eval('kb::get("a")') == 1


def test_a_closed_loop_does_not_keep_a_world_waiting():
    host = manyworlds.Host(limits={"seconds": None})
    loop = asyncio.new_event_loop()
    began = loop.create_future()

    @host.capability("app")
    async def nap():
        began.set_result(None)
        await asyncio.sleep(1000)

    main = host.main()
    task = loop.create_task(main.eval_async('kb::put("k", 1); app::nap()'))
    loop.run_until_complete(began)
    loop.close()
    assert main.eval('kb::has("k")') is False
    assert not task.done()
