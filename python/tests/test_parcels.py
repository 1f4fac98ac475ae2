import pytest

import manyworlds


def code_of(work):
    with pytest.raises(manyworlds.Error) as raised:
        work()
    return raised.value.code


def test_a_fork_works_on_another_host_with_its_money(main):
    main.mint({"calls": 10})
    fork = main.fork(grant={"calls": 3})
    outward = fork.pack()
    assert isinstance(outward, bytes)
    assert fork.escrow() == {"calls": 3}
    assert code_of(lambda: fork.eval("1")) == "not_owner"

    with manyworlds.Host() as other:
        other.capability("shop", name="price", effects=["shop"], cost={"calls": 1})(lambda item: 4.0)
        assert code_of(lambda: other.unpack(outward).eval('shop::price("tea")')) == "effect_denied"
        visitor = other.unpack(memoryview(outward), effects=["shop"])
        visitor.eval('kb::put("tea", shop::price("tea"))')
        homeward = visitor.pack()

    assert code_of(lambda: fork.claim(homeward[:-1])) == "bad_file"
    assert code_of(lambda: fork.claim(1 << 40)) == "bad_argument"
    fork.claim(homeward)
    assert code_of(lambda: fork.claim(homeward)) == "already_settled"
    fork.merge()
    assert main.eval('kb::get("tea")') == 4.0
    assert main.balance() == {"calls": 9}
    assert [receipt["args"] for receipt in main.receipts()] == [["tea"]]


def test_a_capability_that_is_added_later_leaves_a_visitors_draws_alone(main):
    outward = main.fork().pack()
    draw = "sample(normal(0, 1))"
    with manyworlds.Host(seed=2) as other:
        plain = other.unpack(outward)
        expected = [plain.eval(draw), plain.eval(draw)]
        visitor = other.unpack(outward)
        first = visitor.eval(draw)
        other.capability("late", name="one")(lambda: 1)
        assert [first, visitor.eval(f"late::one() * {draw}")] == expected


def test_a_fork_with_stubs_is_not_packed(main):
    main.mint({"calls": 3})
    dry = main.fork(stubs={"clock::now": lambda: 0}, grant={"calls": 3})
    assert code_of(dry.pack) == "not_data"
    assert code_of(lambda: dry.fork().pack()) == "not_data"
    assert dry.balance() == {"calls": 3}
    assert dry.eval("clock::now()") == 0


def test_what_would_be_lost_on_the_way_is_refused(host, main):
    fork = main.fork()
    visitor = host.unpack(fork.pack())
    assert code_of(lambda: fork.mint({"calls": 1})) == "not_owner"
    assert code_of(lambda: visitor.propose("why", checks="false")) == "not_owner"
    assert code_of(lambda: visitor.comment("a remark")) == "not_owner"
    assert main.totals()["minted"] == {}


def test_a_waiting_run_is_answered_on_another_host(main):
    assert code_of(lambda: main.run('kb::put("n", 2 * person::ask("How many?"))', name="job")) == "waiting"
    job = main.named("job")
    with manyworlds.Host() as other:
        visitor = other.unpack(job.pack(), effects=["person"])
        visitor.resume("job", answer=21)
        job.claim(visitor.pack())
    job.merge()
    assert main.eval('kb::get("n")') == 42
