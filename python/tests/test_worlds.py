import asyncio
import subprocess

import pytest
from helpers import raises

import manyworlds


def test_a_review_token_covers_what_was_seen(main):
    draft = main.fork()
    draft.eval('kb::put("a", 1)')
    review = draft.review()
    draft.eval('kb::put("b", 2)')
    with raises("stale_review"):
        draft.merge(reviewed=review.token)
    assert draft.merge(reviewed=draft.review().token)["status"] == "merged"
    assert not draft.is_open


def test_conflicts_and_stale_reads_are_settled_only_when_asked(main):
    draft = main.fork()
    draft.eval('kb::get("read"); kb::put("both", "child")')
    main.eval('kb::put("read", 1); kb::put("both", "parent")')
    assert [(it["key"], it.get("stale")) for it in draft.conflicts()] == [("both", None), ("read", True)]
    with raises("conflict"):
        draft.merge(on_conflict="child")
    with raises("bad_argument", "on_conflict"):
        draft.merge(on_conflict="mine")
    draft.refresh(on_conflict="child", stale="accept")
    draft.merge()
    assert main.eval('kb::get("both")') == "child"


def test_part_of_a_fork_can_be_merged(main):
    draft = main.fork()
    draft.eval('fs::write("src/a", "1"); fs::write("b", "2")')
    with raises("bad_argument"):
        draft.merge(only=[])
    draft.merge(only="fs:src/")
    assert main.eval('fs::list("")') == ["src/a"]
    assert [change["key"] for change in draft.diff()] == ["b"]


def test_a_fork_takes_the_options_of_a_script(main):
    with raises("not_granted"):
        main.fork(rights={"kb": "read"}).eval('kb::put("a", 1)')
    with raises("no_system"):
        main.fork(systems=["fs"]).eval('kb::get("a")')
    with raises("limit_fuel"):
        main.fork(limits={"fuel": 1000}).eval("loop {}")
    with raises("bad_argument", "did you mean `grant`"):
        main.fork(grnt={})
    draw = "sample(normal(0, 1))"
    assert main.fork(seed=5).eval(draw) == main.fork(seed=5).eval(draw) != main.fork().eval(draw)
    assert main.fork(purpose="trial").describe()["purpose"] == "trial"


def test_a_fork_that_is_dropped_returns_its_money(main):
    main.mint({"calls": 5})
    with main.fork("draft", grant={"calls": 2}) as draft:
        unnamed = main.fork(grant={"calls": 1})
        assert main.balance() == {"calls": 2}
        assert main.worlds() == [main, draft]
        assert unnamed.parent == main
    del unnamed
    assert main.balance() == {"calls": 5}
    with raises("bad_argument"):
        main.mint({"a": 1, "b": -1})
    assert main.balance() == {"calls": 5}


def test_a_seed_repeats_the_draws_whatever_the_capabilities():
    plain = manyworlds.Host(seed=7)
    equipped = manyworlds.Host(seed=7)
    equipped.capability("test", name="f")(lambda: 1)
    assert plain.main().eval("sample(normal(0, 1))") == equipped.main().eval("sample(normal(0, 1))")


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        ({"seconds": 0.05}, "limit_time"),
        ({"fuel": 1000}, "limit_fuel"),
        ({"memory": 1 << 20}, "limit_memory"),
    ],
)
def test_a_host_has_limits(limits, code):
    script = "let xs = []; loop { xs.push(1) }" if "memory" in limits else "loop {}"
    with raises(code):
        manyworlds.Host(limits=limits).main().eval(script)


@pytest.mark.parametrize("limits", [{"time": 1}, {"seconds": float("nan")}, {"fuel": 0}, {"memory": None}])
def test_wrong_limits_are_refused(limits):
    with raises("bad_argument", next(iter(limits))):
        manyworlds.Host(limits=limits)


def test_a_home_keeps_worlds_and_their_history(tmp_path):
    with manyworlds.Host(tmp_path) as host:
        main = host.main().acting_as("ada")
        main.eval('kb::put("a", 1)')
        main.eval('kb::put("a", 2)')
        main.fork("draft").eval('kb::put("b", 3)')
        host.room("other").eval('kb::put("a", 9)')

    with manyworlds.Host(tmp_path) as host:
        assert host.rooms() == ["main", "other"]
        main = host.main()
        second, first = main.history()
        assert second["by"] == "ada"
        assert main.show_commit(second["id"])["changes"][0]["after"] == 2
        assert main.fork(at=first["id"]).eval('kb::get("a")') == 1
        main.revert(second["id"])
        main.named("draft").merge()
        assert main.eval('[kb::get("a"), kb::get("b")]') == [1, 3]
        other = host.room("other")
        host.remove_room("other")
        host.capability("test", name="f")(lambda: 1)
        with raises("already_settled"):
            other.eval("1")
        assert host.rooms() == ["main"]


@pytest.mark.parametrize("place", ["home", "file", "dict"])
def test_the_configuration_gives_tools_and_mints_once(tmp_path, place):
    home = tmp_path / "home"
    home.mkdir()
    file = (home if place == "home" else tmp_path) / "manyworlds.toml"
    file.write_text('[tools.echo]\ncommand = "cat"\ncost = { calls = 1 }\n[budget]\ncalls = 2')
    tables = {"tools": {"echo": {"command": "cat", "cost": {"calls": 1}}}, "budget": {"calls": 2}}
    for left in [1, 0]:
        with manyworlds.Host(home, config={"home": None, "file": file, "dict": tables}[place]) as host:
            assert host.main().eval("tool::echo(1)") == [1]
            assert host.main().balance().get("calls", 0) == left


def test_a_wrong_configuration_is_refused(tmp_path):
    with raises("bad_argument", "toolz"):
        manyworlds.Host(config={"toolz": {}})
    with raises("io", "absent.toml"):
        manyworlds.Host(config=str(tmp_path / "absent.toml"))


def test_a_folder_goes_in_and_comes_out(main, tmp_path):
    (tmp_path / "a.txt").write_text("one\n")
    assert main.import_folder(tmp_path) == [{"path": "a.txt", "action": "add"}]
    draft = main.fork()
    draft.eval('fs::append("a.txt", "two\\n")')
    subprocess.run(["git", "apply", "--check"], input=draft.patch(), cwd=tmp_path, check=True)
    draft.merge()
    main.export_folder(tmp_path)
    assert (tmp_path / "a.txt").read_text() == "one\ntwo\n"


def shop(home, calls):
    host = manyworlds.Host(home)

    @host.capability("shop", effects=["shop"])
    def quote():
        calls.append("quote")
        return 4

    @host.capability("shop", effects=["shop"], approve=True)
    async def pay(amount: int):
        calls.append("pay")
        return "paid"

    return host


ORDER = 'let paid = shop::pay(shop::quote()); kb::put("order", paid); paid'


@pytest.mark.parametrize(
    ("decision", "value", "made"),
    [({"approve": True}, "paid", ["quote", "pay"]), ({"answer": None}, None, ["quote"])],
)
def test_a_run_waits_for_a_person_and_repeats_no_call(tmp_path, decision, value, made):
    calls = []
    with shop(tmp_path, calls) as host, raises("waiting") as caught:
        host.main().run(ORDER)
    with shop(tmp_path, calls) as host:
        main = host.main()
        [pending] = main.runs()[0]["pending"]
        assert (pending["tool"], pending["args"]) == ("shop::pay", [4])
        result = asyncio.run(main.resume_async(caught.value.run, call=pending["key"], **decision))
        assert (result.value, result.status) == (value, "merged")
        assert main.eval('kb::get("order")') == value
    assert calls == made


def test_a_denied_call_is_not_made():
    calls = []
    main = shop(None, calls).main()
    with raises("waiting"):
        main.run(ORDER, name="order")
    with raises("effect_denied"):
        main.resume("order", deny=True)
    assert calls == ["quote"]


def test_a_cancelled_run_asks_before_it_repeats_a_call(host, main):
    tries = []

    @host.capability("shop", effects=["shop"])
    async def pay(call: manyworlds.Call):
        tries.append(call.key)
        await asyncio.sleep(1000 if len(tries) == 1 else 0)

    async def scenario():
        task = asyncio.create_task(main.run_async("shop::pay()", name="order"))
        while not tries:
            await asyncio.sleep(0.001)
        assert main.cancel_run("order")["resumable"]
        with raises("cancelled"):
            await task

    asyncio.run(scenario())
    with raises("uncertain_call"):
        main.resume("order")
    main.resume("order", retry=True)
    assert tries == [tries[0]] * 2


def test_a_run_is_settled_by_its_policy(main):
    script = "kb::put(key, 1)"
    kept = main.run(script, {"key": "kept"}, settle="review")
    deferred = main.run(script, {"key": "deferred"}, settle="deferred")
    assert main.run(script, {"key": "dropped"}, settle="discard").status == "discarded"
    assert main.eval("kb::keys()") == []
    kept.world.merge()
    main.release(deferred.name)
    assert main.eval("kb::keys()") == ["deferred", "kept"]


def test_only_the_host_sends_the_outbox():
    calls = []
    main = shop(None, calls).main()
    main.eval('outbox::send("shop::pay", 1); outbox::send("shop::pay", 2)')
    with raises("bad_argument"):
        main.eval('outbox::send("shop::pay", "all")')
    main.drop_from_outbox(main.outbox()[0]["key"])
    with raises("effect_denied"):
        main.send()
    assert [(it["args"], it["result"]) for it in main.send(approve=True)] == [([2], "paid")]
    assert (main.send(approve=True), calls) == ([], ["pay"])


def test_a_world_is_a_tool(host, main):
    @host.capability("shop")
    def price(item: str) -> float:
        """The price of an item."""
        return 4.0

    tool = main.as_tool()
    assert "shop::price(item)" in tool.description
    assert "The price of an item." in tool.description
    assert "Rhai in one page" in tool.description
    assert tool.schema["required"] == ["code"]
    assert tool.function.__name__ == tool.name
    assert tool.function(code='let p = shop::price("tea"); print("hi"); [p]') == "hi\n[4.0]"
    assert asyncio.run(tool.function_async("p")) == "4.0"
    assert "did you mean `shop::price`" in tool.function('shop::prise("tea")')
    assert "bad_argument" in tool.function(5)
    assert len(tool.function('print("x".repeat(100000)); (0..100000).to_array()')) < 50_000


def test_a_stub_answers_in_place_of_a_live_capability():
    calls = []
    main = shop(None, calls).main()

    async def ask(question):
        return "yes"

    trial = main.fork(effects=[], stubs={"shop::quote": lambda: 9, "absent::ask": ask})
    assert trial.eval('world::map([1], |x| [shop::quote(), absent::ask("?")])') == [[9, "yes"]]
    assert (calls, main.receipts()) == ([], [])
    with raises("bad_argument", "not a live capability"):
        main.fork(stubs={"kb::get": ask})
    with raises("bad_argument", "with a name"):
        main.fork("draft", stubs={"shop::quote": ask})
    with raises("bad_argument", "must be a function"):
        main.fork(stubs={"shop::quote": 9})


def test_a_proposal_is_discussed_and_merges_once_its_checks_hold(tmp_path):
    with manyworlds.Host(tmp_path, config={"checks": {"main": ['rules::allow(kb::get("a"))']}}) as host:
        host.capability("rules", name="allow")(lambda a: a != 13)
        main = host.main()
        draft = main.acting_as("ada").fork("draft")
        draft.propose("a is <low>", checks=['kb::get("a") > 1'])
        main.acting_as("bob").named("draft").comment("why not 2?")
        for wrong in [1, 13]:
            draft.eval('kb::put("a", a)', {"a": wrong})
            with raises("check_failed"):
                draft.merge()
        review = draft.review()
        assert [(it["by"], it["text"]) for it in review.proposal["comments"]] == [("bob", "why not 2?")]
        assert "why: a is &lt;low&gt;" in review._repr_html_()
        draft.eval('kb::put("a", 2)')
        draft.merge()
        assert main.history()[0]["proposal"]["why"] == "a is <low>"


def test_a_number_out_of_range_is_refused_by_name(main):
    for name, work in {
        "'x'": lambda: main.mint({"x": 2**64 - 1}),
        "'y'": lambda: main.fork().pack({"y": 2**63}),
        "`seed`": lambda: manyworlds.Host(seed=-1),
        "`threads`": lambda: manyworlds.Host(threads=-1),
        "`at`": lambda: main.fork(at=-1),
        "`id`": lambda: main.revert(-1),
    }.items():
        with raises("bad_argument", name):
            work()


def test_a_name_may_stand_alone_in_the_options_of_a_fork(main):
    assert main.fork(effects="clock", capabilities="clock").eval("clock::now()") > 0
    with raises("effect_denied"):
        main.fork(effects="person").eval("clock::now()")
    assert main.fork(systems="kb").describe()["systems"] == main.fork(systems=["kb"]).describe()["systems"]


def test_a_posterior_has_no_field_that_no_value_has(main):
    posterior = main.eval("infer::enumerate(|| if sample(bernoulli(0.25)) { #{a: 1} } else { #{} })")
    assert posterior["a"].prob(1) == pytest.approx(0.25)
    with pytest.raises(KeyError, match="typo"):
        posterior["typo"]


def test_each_room_has_the_cap_once_for_as_long_as_it_lasts(tmp_path):
    for left in [2, 1]:
        with manyworlds.Host(tmp_path, config={"budget": {"calls": 2}}) as host:
            assert host.room("shop").balance() == {"calls": left}
            host.room("shop").eval("budget::spend(#{calls: 1})")
            assert host.main().balance() == {"calls": 2}
