"""`manyworlds.ray` on a cluster of this machine alone, which contacts nothing beyond loopback."""

import os
import re
import signal
import sys
import tempfile
from pathlib import Path

import pytest

import manyworlds


@pytest.fixture(scope="module")
def cluster():
    assert "ray" not in sys.modules, "Ray reads some of these settings when it is imported"
    # A short path, since it holds Unix sockets.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(dir="/tmp") as folder:
        patch.setenv("HOME", folder)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Otherwise Ray binds to the address from which it would reach a public name server.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import ray

        import manyworlds.ray

        # Even without a dashboard and usage reports, this process asks the clouds' metadata services.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *args, **options: None)
        ray.init(
            address="local",
            num_cpus=2,
            # With these given, it looks for no accelerator, and so asks for no TPU's metadata.
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=100 << 20,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        try:
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            yield manyworlds.ray
        finally:
            ray.shutdown()


def shop(fuse=None):
    """The maker of a worker's host. Its first call for the item 2 kills the worker, if `fuse` exists."""

    def make_host():
        host = manyworlds.Host()

        @host.capability("shop", effects=["shop"], cost={"calls": 1})
        def price(n: int) -> int:
            if n == 2 and fuse is not None and Path(fuse).exists():
                Path(fuse).unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            return 10 * n

        return host

    return make_host


def items(count):
    return [{"n": n} for n in range(count)]


@pytest.fixture
def fuse(tmp_path):
    (tmp_path / "fuse").touch()
    return str(tmp_path / "fuse")


def test_a_killed_worker_costs_its_grant_and_its_item_gets_a_new_fork(cluster, main, fuse):
    main.mint({"calls": 100})
    main.eval('kb::put("tax", 1)')
    script = 'let price = shop::price(n) + kb::get("tax"); log::append(price); price'
    prices = cluster.map(
        main, script, items(5), host=shop(fuse), effects=["shop"], grant={"calls": 3}, retries=1
    )
    assert not Path(fuse).exists()
    assert prices == main.eval("log::entries()") == [1, 11, 21, 31, 41]
    assert main.totals() == {"minted": {"calls": 100}, "spent": {"calls": 5 + 3}, "held": {"calls": 92}}
    assert main.balance() == {"calls": 92}


@pytest.mark.parametrize(
    ("last_input", "options", "code"),
    [
        (2**64, {}, "not_data"),
        (1, {"effects": ["typo"]}, "not_granted"),
        (1, {"host": manyworlds.Host()}, "bad_argument"),
        (1, {"host": lambda: 1 / 0}, "bad_argument"),
    ],
)
def test_a_mistake_before_the_script_begins_costs_nothing(cluster, main, last_input, options, code):
    main.mint({"calls": 10})
    with pytest.raises(manyworlds.Error) as raised:
        cluster.map(main, "n", [{"n": 0}, {"n": last_input}], grant={"calls": 2}, **options)
    assert raised.value.code == code
    assert main.balance() == {"calls": 10}


def test_a_posterior_can_be_an_input(cluster, main):
    posterior = main.eval("infer::enumerate(|| sample(choice([1, 3])))")
    assert cluster.map(main, "prior.mean()", [{"prior": posterior}]) == [2.0]


def test_an_item_with_effects_is_not_repeated_unasked(cluster, main, fuse):
    main.mint({"calls": 10})
    options = {"host": shop(fuse), "effects": ["shop"], "grant": {"calls": 2}}
    got = cluster.map(main, "log::append(n); shop::price(n)", items(3), on_error="keep", **options)
    assert got[:2] == [0, 10]
    assert got[2].code == "io"
    assert main.eval("log::entries()") == [0, 1]
    assert main.balance() == {"calls": 10 - 2 - 2}


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("log::append(n); 1 / (n - 2)", "runtime"),
        ('log::append(n); kb::put("sum", (kb::get("sum") ?? 0) + n + 1)', "conflict"),
        ("log::append(n); || n", "not_data"),
    ],
)
def test_the_forks_merge_all_or_none(cluster, main, script, code):
    main.mint({"calls": 10})
    with pytest.raises(manyworlds.Error) as raised:
        cluster.map(main, f"budget::spend(#{{calls: 1}}); {script}", items(3), grant={"calls": 2})
    assert raised.value.code == code
    assert main.eval("log::entries()") == []
    assert main.balance() == {"calls": 7}


def test_too_little_money_costs_none(cluster, main):
    main.mint({"calls": 5})
    with pytest.raises(manyworlds.Error, match="budget_exceeded"):
        cluster.map(main, "n", items(3), grant={"calls": 2})
    assert main.balance() == {"calls": 5}


def test_stubs_are_refused_and_cost_nothing(cluster, main):
    main.mint({"calls": 5})
    stubs = {"clock::now": lambda: 0}
    with pytest.raises(manyworlds.Error, match="stubs"):
        cluster.map(main, "n", items(2), grant={"calls": 1}, stubs=stubs)
    with main.fork(stubs=stubs, grant={"calls": 5}) as dry, pytest.raises(manyworlds.Error, match="stubs"):
        cluster.best(dry, "n", items(2), grant={"calls": 1})
    assert main.balance() == {"calls": 5}


@pytest.mark.parametrize("ending", ["", "w.run(|| { world::fork(); });", 'w.transfer("kept");'])
def test_the_children_that_a_script_leaves_are_discarded(cluster, main, ending):
    main.mint({"calls": 4})
    script = f"let w = world::fork(#{{grant: #{{calls: 1}}}}); {ending} log::append(n); n"
    assert cluster.map(main, script, items(2), grant={"calls": 2}) == [0, 1]
    assert main.eval("log::entries()") == [0, 1]
    assert main.balance() == {"calls": 4}


def test_the_best_fork_is_kept_open(cluster, main, capsys):
    main.mint({"calls": 4})
    script = 'print(n); kb::put("n", n); #{gain: 6 / (3 - n)}'
    found = cluster.best(main, script, items(4), score=lambda value: value["gain"], grant={"calls": 1})
    assert (found.score, found.attempts[3].error.code) == (6, "runtime")
    assert "0\n1\n2\n3\n" in capsys.readouterr().out
    assert main.balance() == {"calls": 3}
    found.world.merge()
    assert main.eval('kb::get("n")') == 2
    with pytest.raises(manyworlds.Error, match="thrown"):
        cluster.best(main, "throw n", items(2))


def test_a_posterior_comes_back(cluster, main):
    script = "infer::enumerate(|| sample(bernoulli(n / 4.0)))"
    posteriors = cluster.map(main, script, items(3), settle="discard")
    assert [posterior.mean() for posterior in posteriors] == pytest.approx([0, 0.25, 0.5])


def test_the_manuals_example_runs(cluster):
    page = (Path(__file__).parents[2] / "docs/parcels.md").read_text()
    [example] = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    exec(example, {"__name__": "__main__"})  # noqa: S102
