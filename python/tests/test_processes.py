"""Children of `os.fork`, as `multiprocessing` makes them. Each case is a program of its own."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, sys, threading, time, traceback, warnings
import manyworlds

warnings.simplefilter("ignore", DeprecationWarning)

def in_child(work):
    child = os.fork()
    if child == 0:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        sys.stdout.flush()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

def leave_child(pipe):
    # The child lives until every other process has closed the pipe.
    reader, writer = pipe
    if os.fork() == 0:
        os.close(writer)
        os.read(reader, 1)
        os._exit(0)

def code_of(work):
    try:
        work()
    except manyworlds.Error as error:
        return error.code
"""


def run(program, folder):
    command = [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(program)]
    return subprocess.check_output(command, text=True, cwd=folder, timeout=120).split()


def test_each_has_seeds_ids_and_draws_of_its_own(tmp_path):
    program = """
        inherited = manyworlds.Host()
        def show():
            for host in [manyworlds.Host(), inherited]:
                print(host.seed, host.main().id, host.main().fork().eval("sample(normal(0, 1))"))
        in_child(show)
        in_child(show)
        show()
    """
    assert len(set(run(program, tmp_path))) == 18


def test_money_reaches_a_worker_only_in_a_parcel(tmp_path):
    program = """
        import multiprocessing
        host = manyworlds.Host()

        @host.capability("shop", effects=["shop"], cost={"usd": 1})
        def buy() -> int:
            return 1

        main = host.main()
        main.mint({"usd": 5})

        def work(parcel):
            codes = [code_of(lambda: world.eval("shop::buy()")) for world in [main, host.main()]]
            visitor = host.unpack(parcel, ["shop"])
            visitor.eval('counter::add("bought", shop::buy())')
            return codes, visitor.pack()

        forks = [main.fork(grant={"usd": 2}) for _ in range(2)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            for fork, (codes, parcel) in zip(forks, pool.map(work, [fork.pack() for fork in forks])):
                print(*codes)
                fork.claim(parcel)
                fork.merge()
        print(main.eval('counter::get("bought")'), main.balance()["usd"])
    """
    assert run(program, tmp_path) == [*["not_owner", "budget_exceeded"] * 2, "2", "3"]


def test_new_and_inherited_hosts_have_timers_threads_tools_and_servers(tmp_path):
    program = """
        import asyncio
        config = {
            "tools": {"list": {"command": "ls", "files": "read", "confine": False}},
            "mcp": {"other": {"command": sys.executable, "args": ["-m", "manyworlds", "mcp"]}},
        }

        def make():
            host = manyworlds.Host(config=config, threads=2)

            @host.capability("web", effects=["net"])
            async def fetch(n: int) -> int:
                await asyncio.sleep(0.01)
                return n

            return host

        def use(host, name):
            main = host.main()
            fork = main.fork()
            fork.eval("clock::sleep(0.01); fs::write(name, ``)", inputs={"name": name})
            assert fork.eval("tool::list().stdout") == name + "\\n"
            assert fork.eval("world::map(0..4, |n| { for i in 0..100000 {} web::fetch(n) })") == [0, 1, 2, 3]
            hurried = main.fork(limits={"seconds": 0.05})
            assert code_of(lambda: hurried.eval("clock::sleep(1000)")) == "limit_time"
            print(fork.eval("other::eval_(#{code: `counter::add(\\"n\\", 1); counter::get(\\"n\\")`}).value"))

        host = make()
        use(host, "parent")
        in_child(lambda: use(make(), "child"))
        in_child(lambda: (use(host, "child"), host.close()))
        in_child(lambda: (use(host, "child"), in_child(lambda: use(host, "grandchild"))))

        # Nor does a new capability start the server again.
        host.capability("math")(abs)
        use(host, "parent")
    """
    # Each child starts a server of its own, and the parent's lives on.
    assert run(program, tmp_path) == ["1", "1", "1", "1", "1", "2"]


def test_a_home_stays_its_parents(tmp_path):
    program = """
        config = {"tools": {"list": {"command": "ls", "files": "read", "confine": False}}}
        host = manyworlds.Host("home", config=config)
        main = host.main()
        main.eval('tool::list(); kb::put("n", 1)')

        def child():
            os.mkdir("elsewhere")
            os.chdir("elsewhere")
            print(code_of(lambda: main.eval('kb::put("n", 2)')), code_of(host.main))
            host.close()
            print(manyworlds.Host("other").main().eval("7"))

        in_child(child)
        if os.fork() == 0:
            sys.exit()
        os.wait()
        main.eval('kb::put("n", kb::get("n") + 10)')

        # A child that lives on keeps nothing open.
        leave_child(os.pipe())
        host.close()
        print(manyworlds.Host("home").main().eval('kb::get("n")'))
    """
    assert run(program, tmp_path) == ["not_owner", "home_locked", "7", "11"]


def test_a_server_sees_its_input_end_while_a_child_lives(tmp_path):
    program = """
        server = {"command": f"{sys.executable} -m manyworlds mcp; touch saved"}
        host = manyworlds.Host(config={"mcp": {"other": server}})
        host.main().eval("other::worlds()")
        leave_child(os.pipe())
        host.close()
        print(os.path.exists("saved"))
    """
    assert run(program, tmp_path) == ["True"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who made a socket")
def test_the_command_does_not_wait_for_the_orphans_of_a_server(tmp_path):
    program = """
        import json, subprocess
        pipe = os.pipe()

        def serve_and_die():
            host = manyworlds.Host("home")
            host.serve()
            leave_child(pipe)
            os._exit(0)

        in_child(serve_and_die)
        command = [sys.executable, "-m", "manyworlds", "eval", "1", "--home", "home", "--json"]
        print(json.loads(subprocess.run(command, capture_output=True).stdout)["error"]["code"])
    """
    assert run(program, tmp_path) == ["home_locked"]


def test_a_fork_beside_a_running_script_never_hangs(tmp_path):
    program = """
        host = manyworlds.Host()
        began = threading.Event()

        @host.capability("test")
        def begin() -> None:
            began.set()

        main = host.main()
        busy = "test::begin(); loop { world::fork(#{limits: #{memory: 1 << 20}}).discard(); }"
        threading.Thread(target=code_of, args=[lambda: main.eval(busy)]).start()
        began.wait()

        def child():
            assert code_of(lambda: main.eval("1")) == "not_owner"
            assert host.main().eval("let n = 6; n * 7") == 42

        for _ in range(200):
            in_child(child)
        host.close()
        print("done")
    """
    assert run(program, tmp_path) == ["done"]
