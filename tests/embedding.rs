//! The Rust API: values in and out, async, roots, capabilities and the world scope.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use crate::common::{code, show};
use futures_lite::future::{block_on, poll_once};
use manyworlds::rhai::Scope;
use manyworlds::{
    Call, CancelToken, Capability, Code, Data, Declaration, ForkOptions, Host, Limits,
};
use manyworlds::{RootOptions, Script};

#[test]
fn the_default_host_has_no_effect_and_no_interp() {
    let main = Host::new().main().unwrap();
    assert_eq!(
        [code(&main, "clock::now()"), code(&main, "interp::create()")],
        [Code::EffectDenied, Code::NotGranted]
    );
    let narrow = Host::builder()
        .namespaces(&["kb"])
        .build()
        .unwrap()
        .main()
        .unwrap();
    assert_eq!(
        (
            show(&narrow, r#"kb::has("k")"#),
            code(&narrow, "world::fork()")
        ),
        ("false".into(), Code::NotGranted)
    );
    assert!(narrow.help(Some("kb")).is_ok() && narrow.help(Some("fs")).is_err());
}

#[test]
fn variables_pass_to_and_from_a_stock_scope() {
    let main = crate::common::world();
    let mut scope = Scope::new();
    scope.push("n", 2_i64).push_constant("NAME", "rye");
    main.load_scope(&scope).unwrap();
    main.set("xs", Data::from_iter([1, 2])).unwrap();
    show(
        &main,
        "n *= xs.sum(); let f = || n; fn name() { global::NAME }",
    );
    let scope = main.to_scope().unwrap();
    assert_eq!(
        (
            scope.get_value("n"),
            scope.is_constant("NAME"),
            scope.contains("f")
        ),
        (Some(6_i64), Some(true), false)
    );
    assert_eq!(
        [main.call("name", []).unwrap(), main.call("f", []).unwrap()],
        ["rye".into(), 6.into()]
    );
    assert_eq!(main.call("nothing", []).unwrap_err().code(), Code::Runtime);
    assert_eq!(
        main.set("g", main.get("f").unwrap().unwrap())
            .unwrap_err()
            .code(),
        Code::NotData
    );
}

#[test]
fn a_function_takes_any_number_of_arguments_from_rust() {
    let main = crate::common::world();
    show(&main, "fn f(a, b, c, d) { [a, b, c, d] } fn f(a) { [a] }");
    for count in [1, 4] {
        assert_eq!(
            main.call("f", (0..count).map(Data::from)).unwrap(),
            Data::from_iter(0..count)
        );
    }
}

fn constant(signature: &str, value: i64) -> Capability {
    Capability::inline(Declaration::new(signature, "A constant."), move |_, ()| {
        Ok(value)
    })
}

#[test]
fn a_compiled_script_runs_in_any_world_of_any_host() {
    let one = Host::builder()
        .capability(constant("a::f()", 1))
        .capability(constant("b::f()", 2))
        .build()
        .unwrap();
    let other = Host::builder()
        .capability(constant("b::f()", 20))
        .capability(constant("a::f()", 10))
        .build()
        .unwrap();
    let script = one.compile("a::f() + n").unwrap();
    let results = [one, other].map(|host| {
        host.main()
            .unwrap()
            .fork()
            .unwrap()
            .eval(script.clone().input("n", 100))
    });
    assert_eq!(results.map(Result::unwrap), [101.into(), 110.into()]);
}

#[test]
fn a_wrong_declaration_is_refused() {
    for signature in ["bare()", "kb::put()", "a::b", "a b::c()"] {
        let built = Host::builder().capability(constant(signature, 0)).build();
        assert_eq!(
            built.err().map(|error| error.code()),
            Some(Code::BadArgument),
            "{signature}"
        );
    }
}

#[test]
fn arguments_are_typed_and_a_wrong_one_costs_nothing() {
    let declaration = Declaration::new("text::repeat(text, times?)", "Repeats.").cost("tokens", 2);
    let repeat = Capability::blocking(declaration, |_, (text, times): (String, Option<usize>)| {
        Ok(text.repeat(times.unwrap_or(2)))
    });
    let main = Host::builder()
        .capability(repeat)
        .build()
        .unwrap()
        .main()
        .unwrap();
    main.mint("tokens", 10).unwrap();
    assert_eq!(
        show(&main, r#"[text::repeat("a"), text::repeat("b", 3)]"#),
        r#"["aa", "bbb"]"#
    );
    assert_eq!(code(&main, "text::repeat(1)"), Code::BadArgument);
    assert_eq!(main.balance().unwrap()["tokens"], 6);
}

#[test]
fn roots_have_their_own_context_money_limits_and_names() {
    let who = Capability::inline(
        Declaration::new("me::name()", "The tenant."),
        |call: Call, ()| Ok(call.context::<&str>().copied()),
    );
    let host = Host::builder().interp().capability(who).build().unwrap();
    let limits = Limits {
        fuel: Some(50_000),
        ..Limits::default()
    };
    let a = host
        .root("a", RootOptions::new().context("ann").limits(limits))
        .unwrap();
    let b = host.root("b", RootOptions::new().context("bo")).unwrap();
    a.mint("tokens", 1).unwrap();
    let forks = [&a, &b].map(|root| root.fork_named("draft").unwrap());
    let nested = r#"interp::create(#{capabilities: ["me"]}).run("me::name()")"#;
    assert_eq!(
        forks.each_ref().map(|fork| show(fork, nested)),
        ["\"ann\"", "\"bo\""]
    );
    assert_eq!(
        code(&b, "budget::spend(#{tokens: 1})"),
        Code::BudgetExceeded
    );
    assert_eq!(
        (
            code(&forks[0], "for i in 0..100000 {}"),
            show(&forks[1], "for i in 0..100000 {}")
        ),
        (Code::LimitFuel, "()".into())
    );
}

#[test]
fn removing_a_root_stops_it_and_frees_everything() {
    let host = Host::new();
    let witness = Arc::new(());
    let root = host
        .root("t", RootOptions::new().context(witness.clone()))
        .unwrap();
    show(
        &root,
        "let me = world::current(); let kids = [world::fork(), world::fork()]; kb::put(`k`, blob(1000000));",
    );
    let draft = root.fork_named("draft").unwrap();
    std::thread::scope(|threads| {
        let spinner = threads.spawn(|| code(&draft, "loop {}"));
        host.remove_root("t").unwrap();
        assert!([Code::Cancelled, Code::AlreadySettled].contains(&spinner.join().unwrap()));
    });
    assert!(root.memory_used() < 10_000, "{}", root.memory_used());
    assert_eq!((Arc::strong_count(&witness), host.roots().len()), (1, 0));
}

#[test]
fn dropping_a_host_or_an_unnamed_fork_frees_it() {
    let witness = Arc::new(());
    let root = Host::new()
        .root("t", RootOptions::new().context(witness.clone()))
        .unwrap();
    root.mint("tokens", 5).unwrap();
    let mut line = root
        .fork_with(None, &ForkOptions::new().grant("tokens", 3))
        .unwrap();
    for _ in 0..20_000 {
        line = line.fork().unwrap();
    }
    assert_eq!(root.balance().unwrap()["tokens"], 2);
    drop(line);
    assert_eq!(root.balance().unwrap()["tokens"], 5);
    show(
        &root,
        r#"let me = world::current(); world::fork().transfer("kept");"#,
    );
    drop(root);
    assert_eq!(Arc::strong_count(&witness), 1);
}

#[test]
fn an_async_evaluation_yields_and_rolls_back_when_dropped() {
    let main = crate::common::world();
    let mut spinning =
        Box::pin(main.eval_async(r#"let n = 1; kb::put("k", 1); world::fork(); loop {}"#));
    (0..10).for_each(|_| assert!(block_on(poll_once(&mut spinning)).is_none()));

    let token = CancelToken::new();
    let mut waiting = Box::pin(main.eval_async(Script::new("1").cancelled_by(&token)));
    assert!(block_on(poll_once(&mut waiting)).is_none());
    token.cancel();
    assert_eq!(block_on(waiting).unwrap_err().code(), Code::Cancelled);

    drop(spinning);
    assert_eq!(
        show(
            &main,
            r#"[is_def_var("n"), kb::has("k"), world::children()]"#
        ),
        "[false, false, []]"
    );
}

#[tokio::test(flavor = "current_thread")]
async fn waiting_holds_no_thread() {
    const WORLDS: usize = 200;
    let all = Arc::new(tokio::sync::Barrier::new(WORLDS));
    let meet = Capability::asynchronous(
        Declaration::new("all::meet()", "Waits for all.").effect("wait"),
        move |_, ()| {
            let all = all.clone();
            async move { Ok(all.wait().await.is_leader()) }
        },
    );
    let main = Host::builder()
        .capability(meet)
        .build()
        .unwrap()
        .main()
        .unwrap();
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..WORLDS {
        let fork = main.fork_async(None, &ForkOptions::new()).await.unwrap();
        tasks.spawn(async move {
            fork.eval_async("all::meet()")
                .await
                .unwrap()
                .as_bool()
                .unwrap()
        });
    }
    assert_eq!(
        tasks
            .join_all()
            .await
            .into_iter()
            .filter(|&leads| leads)
            .count(),
        1
    );
}

#[test]
fn printing_goes_to_the_outcome_or_to_the_printer() {
    let outcome =
        crate::common::world().evaluate(r#"print("a"); world::fork().run("print(2)"); throw 1;"#);
    assert_eq!(
        (outcome.output.as_str(), outcome.result.is_err()),
        ("a\n2\n", true)
    );
    let lines = Arc::new(Mutex::new(Vec::new()));
    let heard = lines.clone();
    let host = Host::builder()
        .on_print(move |line| heard.lock().unwrap().push(line.to_owned()))
        .build()
        .unwrap();
    assert_eq!(host.main().unwrap().evaluate(r#"print("b")"#).output, "");
    assert_eq!(*lines.lock().unwrap(), ["b"]);
}

#[test]
fn a_checkpoint_restores_all_but_money() {
    let main = crate::common::world();
    main.mint("tokens", 2).unwrap();
    show(&main, r#"let n = 1; kb::put("k", 1);"#);
    let checkpoint = main.checkpoint().unwrap();
    show(
        &main,
        r#"n = 2; kb::put("k", 2); budget::spend(#{tokens: 1});"#,
    );
    main.restore(&checkpoint).unwrap();
    assert_eq!(
        show(&main, r#"[n, kb::get("k"), budget::balance().tokens]"#),
        "[1, 1, 1]"
    );
    assert_eq!(
        main.fork()
            .unwrap()
            .restore(&checkpoint)
            .unwrap_err()
            .code(),
        Code::BadArgument
    );
}

#[test]
fn a_scopes_worlds_are_independent_and_end_newest_first() {
    let main = crate::common::world();
    main.mint("tokens", 10).unwrap();
    show(&main, "let n = 0; let bump = || { n += 1; n };");
    let scope = main.scope(&ForkOptions::new().grant("tokens", 6)).unwrap();
    let mut first = scope.fork().unwrap();
    first
        .eval(r#"bump.call(); kb::put("k", 1); budget::spend(#{tokens: 2});"#)
        .unwrap();
    let mut second = first.fork().unwrap();
    let mut third = scope.fork().unwrap();
    assert_eq!(
        second
            .eval(r#"kb::put("k", 2); clock::now()"#)
            .unwrap_err()
            .code(),
        Code::EffectDenied
    );
    assert_eq!(
        second
            .eval(r#"[bump.call(), kb::get("k")]"#)
            .unwrap()
            .to_string(),
        "[2, 1]"
    );
    third.exchange(&second).unwrap();
    assert_eq!(
        [&mut first, &mut third].map(|lease| lease.call("bump", []).unwrap()),
        [2.into(), 3.into()]
    );
    assert_ne!(
        second.eval("sample(normal(0, 1))").unwrap(),
        third.eval("sample(normal(0, 1))").unwrap()
    );

    first.eval("world::fork();").unwrap();
    assert_eq!(
        third.exchange(&first).unwrap_err().code(),
        Code::OpenChildren
    );
    assert_eq!(
        (scope.alive(), third.call("bump", []).unwrap()),
        (3, 4.into())
    );

    let ids = [&third, &second, &first].map(|lease| lease.describe().unwrap().get("id"));
    let closed = scope.close().unwrap();
    assert_eq!(
        Vec::from_iter(closed.iter().map(|descriptor| descriptor.get("id"))),
        ids
    );
    assert!(
        closed
            .iter()
            .all(|descriptor| descriptor.get("status") == Some("discarded".into()))
    );
    assert_eq!(first.eval("1").unwrap_err().code(), Code::AlreadySettled);
    assert_eq!(
        show(&main, r#"[n, kb::has("k"), budget::balance().tokens]"#),
        "[0, false, 8]"
    );
}

#[test]
fn closing_a_scope_waits_for_its_evaluations() {
    let turns = Arc::new(AtomicUsize::new(0));
    let counted = turns.clone();
    let tick = Capability::inline(Declaration::new("test::tick()", "Counts."), move |_, ()| {
        Ok(counted.fetch_add(1, SeqCst) as i64)
    });
    let main = Host::builder()
        .capability(tick)
        .build()
        .unwrap()
        .main()
        .unwrap();
    let scope = main.scope(&ForkOptions::new()).unwrap();
    let mut lease = scope.fork().unwrap();
    let token = scope.cancel_token();
    let mut running = Box::pin(lease.evaluate_async("loop { test::tick(); }"));
    assert!(block_on(poll_once(&mut running)).is_none() && turns.load(SeqCst) > 0);
    let mut closing = Box::pin(scope.close_async());
    assert!(block_on(poll_once(&mut closing)).is_none());
    token.cancel();
    assert_eq!(
        block_on(running).result.unwrap_err().code(),
        Code::Cancelled
    );
    assert_eq!(block_on(closing).unwrap().len(), 1);
}
