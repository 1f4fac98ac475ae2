//! `agent::run`, with a model that follows a script.

use std::fs::File;
use std::io::BufReader;
use std::sync::{Arc, Mutex};

use manyworlds::{Builder, Capability, Code, Data, Decision, Declaration, Error, Result};
use manyworlds::{Receipt, RunOptions, Settle, World};
use serde_json::Value;

use crate::common::expect::{all_fail, gives_in, value};
use crate::common::{builder, code, show};

/// The prompts that a model has been given, each as `[turns, options]`.
type Prompts = Arc<Mutex<Vec<Value>>>;

/// A model whose task lists its replies, with `---` between them. It repeats the last. Each call
/// costs 10 tokens.
fn scripted(turns: &[Value]) -> Result<String> {
    let text = |turn: &Value| turn["content"].as_str().unwrap().to_string();
    let is_task = |turn: &Value| turn["role"] == "user" && text(turn).starts_with("do:");
    let start = turns.iter().rposition(is_task).unwrap();
    let task = text(&turns[start]);
    let replies = Vec::from_iter(task["do:".len()..].split("---").map(str::trim));
    let reply = replies[((turns.len() - start) / 2).min(replies.len() - 1)];
    Ok(match reply.strip_prefix("run ") {
        Some(code) => format!("I will try this.\n```rhai\n{code}\n```"),
        None if reply == "ramble" => {
            let cut = Error::new(Code::ToolFailed, "it was cut").with_field("reason", "length");
            return Err(cut.with_field("text", "```rhai\nkb::put(\"half\", 1);"));
        }
        None => reply.into(),
    })
}

fn with_model(prompts: &Prompts) -> Builder {
    let prompts = prompts.clone();
    let ask = Declaration::new("llm::ask(prompt, options?)", "Asks.");
    let ask = Capability::inline(
        ask.effect("llm").cost("tokens", 10),
        move |_, (turns, options): (Vec<Value>, Value)| {
            prompts
                .lock()
                .unwrap()
                .push([turns.clone().into(), options].into());
            scripted(&turns)
        },
    );
    let search = Declaration::new("web::search(words)", "Searches the web.");
    let search = search.effect("web").cost("tokens", 30);
    let mut pay = Declaration::new("bank::pay(amount)", "Pays.").effect("bank");
    pay.needs_approval = true;
    builder()
        .persona("editor", "You edit for brevity.")
        .capability(ask)
        .capability(Capability::inline(search, |_, (_,): (String,)| Ok("found")))
        .capability(Capability::inline(pay, |_, (n,): (i64,)| Ok(n)))
}

fn funded(builder: Builder) -> World {
    let main = builder.build().unwrap().main().unwrap();
    main.mint("tokens", 1000).unwrap();
    main.acting_as("ann").unwrap()
}

fn room() -> (World, Prompts) {
    let prompts = Prompts::default();
    (funded(with_model(&prompts)), prompts)
}

/// What the model was last told in each of its prompts.
fn last_turns(prompts: &Prompts) -> Vec<String> {
    let last = |prompt: &Value| {
        let turn = prompt[0].as_array().unwrap().last().unwrap();
        turn["content"].as_str().unwrap().to_string()
    };
    prompts.lock().unwrap().iter().map(last).collect()
}

#[test]
fn a_model_works_in_a_child_until_it_answers() {
    let (main, prompts) = room();
    gives_in(
        &main,
        r#"let base = 40;
           let task = `do: run let n = base + 1; print("thinking"); n --- run kb::put("n", n + 1) --- It is 42.`;
           let result = agent::run(task, #{agent: "editor", grant: #{tokens: 100}});
           let before = [kb::has("n"), chat::messages(), budget::balance().tokens];
           result.world.merge();
           let said = chat::messages();
           [result.answer, result.steps, before, kb::get("n"), budget::balance().tokens,
            said.map(|m| m.by).unique(), said.len(), said[0].text == task, said[5].reply_to == said[4].id]"#,
        r#"["It is 42.", 3, [false, [], 900], 42, 970, ["ann", "ann/editor"], 6, true, true]"#,
    );
    assert_eq!(last_turns(&prompts)[1], "Printed:\nthinking\nValue: 41");
    let receipts = main.receipts().unwrap();
    assert!(receipts.iter().all(|it| it.by == "ann/editor"));
    let id = value(&main, "result.world.describe().id");
    assert!(receipts.iter().all(|it| it.world == id));
    gives_in(
        &main,
        r#"chat::post("mine"); chat::messages()[-1].by"#,
        r#""ann""#,
    );
}

#[test]
fn the_model_is_told_its_persona_the_primer_and_only_what_its_world_may_call() {
    let (main, prompts) = room();
    show(
        &main,
        r#"agent::run("do: done", #{agent: "editor", effects: ["web"], grant: #{tokens: 10}})"#,
    );
    let prompts = prompts.lock().unwrap();
    let system = prompts[0][1]["system"].as_str().unwrap();
    assert!(system.starts_with("You edit for brevity."));
    assert!(system.contains(manyworlds::Host::PRIMER));
    assert!(system.contains("Searches the web.") && system.contains("kb::put(key, data)"));
    assert!(!system.contains("bank::") && !system.contains("llm::ask(prompt"));
}

#[test]
fn the_model_sees_each_error_with_its_hint_and_cannot_get_out() {
    let attempts = [
        ("kb::putt(1, 2)", "Hint: did you mean `kb::put`"),
        ("let x = ;", "Error syntax at line 1"),
        ("world::current().merge()", "Error not_owner"),
        (r#"world::current().propose("p")"#, "Error not_owner"),
        (r#"world::fork().propose("p")"#, "Error not_granted"),
        ("sibling.merge()", "Error not_owner"),
        (r#"web::search("x")"#, "Error effect_denied"),
        (r#"llm::ask("x")"#, "Error effect_denied"),
        (r#"agent::run("x")"#, "Error effect_denied"),
        (
            r#"world::fork().lend_effects(|| llm::ask("x"))"#,
            "Error effect_denied",
        ),
        (r#"chat::post("x", #{by: "ann"})"#, "Error bad_argument"),
        ("budget::spend(#{tokens: 500})", "Error budget_exceeded"),
        ("loop {}", "Error limit_fuel"),
        ("fn f() { f() } f()", "Error limit_depth"),
        ("blob(1 << 29)", "Error limit_memory"),
        ("|| 1", "Error not_data"),
        (r#"kb::put("k", 1); throw #{why: 1}"#, "Error thrown"),
        (r#""x".repeat(100000)"#, "more characters are cut"),
    ];
    for (attempt, told) in attempts {
        let (main, prompts) = room();
        main.set("task", format!("do: run {attempt} --- sorry"))
            .unwrap();
        gives_in(
            &main,
            r#"let sibling = world::fork();
               let result = agent::run(task, #{grant: #{tokens: 100}});
               result.world.merge();
               [result.answer, kb::keys(), budget::balance().tokens, chat::messages()[-1].by]"#,
            r#"["sorry", [], 980, "ann/agent"]"#,
        );
        let turn = &last_turns(&prompts)[1];
        assert!(turn.contains(told), "{attempt}: {turn}");
    }
}

#[test]
fn a_model_that_loops_is_stopped_and_leaves_a_world_that_can_merge() {
    let (main, _) = room();
    gives_in(
        &main,
        r#"let task = `do: run counter::add("n", 1); world::fork();`;
           let results = [#{}, #{max_steps: 3}].map(|options| agent::run(task, options + #{grant: #{tokens: 300}}));
           results.map(|result| [result.answer, result.steps, result.world.merge().status]) + [counter::get("n")]"#,
        r#"[[null, 20, "merged"], [null, 3, "merged"], 23]"#,
    );
}

#[test]
fn one_grant_pays_for_the_model_and_its_tools() {
    let (main, prompts) = room();
    let spendthrift =
        r#"agent::run(`do: run web::search("x")`, #{effects: ["web"], grant: #{tokens: 75}})"#;
    gives_in(
        &main,
        &format!("[code_of(|| {spendthrift}), budget::balance().tokens, world::children().len()]"),
        r#"["budget_exceeded", 930, 0]"#,
    );
    assert!(last_turns(&prompts)[2].contains("Error budget_exceeded"));
    let error = main.eval(format!("\n\n{spendthrift}")).unwrap_err();
    assert_eq!(error.location().unwrap().line, 3);
    assert_eq!(
        code(&main, r#"agent::run("do: done")"#),
        Code::BudgetExceeded
    );
}

#[test]
fn an_agent_starts_agents_with_no_more_than_it_has() {
    let (main, prompts) = room();
    let steps = [
        r#"agent::run("do: no", #{grant: #{tokens: 500}})"#,
        r#"agent::run("do: no", #{grant: #{tokens: 10}, effects: ["web"]})"#,
        r#"let helper = agent::run("do: yes", #{agent: "editor", grant: #{tokens: 10}}); helper.world.merge(); helper.answer"#,
    ];
    let task = format!("do: run {} --- done", steps.join(" --- run "));
    main.set("task", task).unwrap();
    gives_in(
        &main,
        r#"agent::run(task, #{effects: ["llm"], grant: #{tokens: 100}}).world.merge();
           [chat::messages().map(|m| m.by).unique(), budget::balance().tokens]"#,
        r#"[["ann", "ann/agent", "ann/agent/editor"], 950]"#,
    );
    let turns = last_turns(&prompts);
    assert!(turns[1].contains("Error budget_exceeded"));
    assert!(turns[2].contains("Error not_granted"));
    assert_eq!(turns[4], r#"Value: "yes""#);
}

#[test]
fn a_reply_that_was_cut_is_not_run() {
    let (main, prompts) = room();
    gives_in(
        &main,
        r#"agent::run("do: ramble --- done", #{grant: #{tokens: 50}}).world.run(|| kb::keys())"#,
        "[]",
    );
    assert!(last_turns(&prompts)[1].contains("was cut"));
}

#[test]
fn an_agent_is_paused_and_copied_and_each_copy_goes_on() {
    let (main, prompts) = room();
    gives_in(
        &main,
        r#"let task = `do: run let n = 1; --- run n += 1; kb::put("n", n) --- done`;
           let first = agent::run(task, #{max_steps: 1, grant: #{tokens: 50}});
           let copy = first.world.copy(#{grant: #{tokens: 50}});
           let results = [agent::run((), #{world: first.world}),
                          agent::run(`do: run kb::put("n", n * 7) --- other`, #{world: copy})];
           results.map(|result| [result.answer, result.steps, result.world.run(|| kb::get("n"))])"#,
        r#"[["done", 2, 2], ["other", 2, 7]]"#,
    );
    let prompts = prompts.lock().unwrap();
    let turns = prompts[3][0].as_array().unwrap();
    let roles = Vec::from_iter(turns.iter().map(|turn| turn["role"].as_str().unwrap()));
    assert_eq!(roles, ["user", "assistant", "user", "user"]);
}

#[test]
fn agents_compete_in_a_search() {
    let (main, _) = room();
    gives_in(
        &main,
        r#"let found = search::best(|| {
               let task = `do: run kb::put("n", ${search::branch()}) --- done`;
               agent::run(task, #{grant: #{tokens: 20}}).world.merge();
               search::score(kb::get("n"));
           }, #{width: 3, keep: 1, effects: ["llm"], grant: #{tokens: 500}});
           found.world.merge();
           [kb::get("n"), chat::messages().len(), budget::balance().tokens]"#,
        "[2, 4, 940]",
    );
}

/// Its model sees the ids of worlds and the host's help, which a replay must make look the same.
const CURIOUS: &str = r#"
    let task = `do: run let w = world::fork(); print(w); print(w.merge()); help("web")
        --- run let d = world::current().describe(); print(d.to_json()); print("id" + d.id.to_upper()); d.id
        --- run " ".repeat(3990) + d.id --- run bank::pay(5) --- paid`;
    agent::run(task, #{agent: "editor", effects: ["web", "bank"], grant: #{tokens: 100}}).world.merge();
    chat::messages().map(|m| [m.id, m.text])"#;

#[test]
fn a_recording_replays_an_agent_with_no_model_tool_or_persona() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("calls.jsonl");
    let recording = with_model(&Prompts::default()).record(File::create(&path).unwrap());
    let script = CURIOUS.replace("bank::pay(5)", r#"web::search("x")"#);
    let first = show(&funded(recording), &script);
    assert!(first.contains("Searches the web."));
    assert!(first.contains("characters are cut") && !first.contains("Error "));
    let replaying = builder().replay(BufReader::new(File::open(&path).unwrap()));
    let main = replaying.unwrap().build().unwrap().main().unwrap();
    assert_eq!(show(&main, &script), first);
}

#[test]
fn a_run_waits_inside_an_agent_and_resumes_without_asking_again() {
    let home = tempfile::tempdir().unwrap();
    let prompts = Prompts::default();
    let open = || funded(with_model(&prompts).home(home.path()));
    let stopped = open().run(CURIOUS, &RunOptions::new().name("job")).result;
    assert_eq!(stopped.unwrap_err().code(), Code::Waiting);
    let main = open();
    let approval = [(None, &Decision::Approve)];
    let mut run = main.reopen_run_with("job", &approval).unwrap();
    run.resume(None).result.unwrap();
    run.settle().unwrap();
    assert_eq!(prompts.lock().unwrap().len(), 5);
    gives_in(&main, "chat::messages()[-1].text", r#""paid""#);
}

#[test]
fn a_run_whose_model_was_down_can_be_resumed() {
    let home = tempfile::tempdir().unwrap();
    let open = |reply: Option<&'static str>| {
        let ask = Declaration::new("llm::ask(prompt, options?)", "Asks.").effect("llm");
        let ask = Capability::inline(ask, move |_, _: (Value, Value)| {
            reply.ok_or_else(|| Error::new(Code::Runtime, "it is down"))
        });
        funded(builder().capability(ask).home(home.path()))
    };
    let script = r#"agent::run("hello").answer"#;
    let failed = open(None).run(script, &RunOptions::new().name("job"));
    assert_eq!(failed.result.unwrap_err().message(), "it is down");
    let resumed = open(Some("hi")).resume("job").result.unwrap();
    assert_eq!(resumed, Data::from("hi"));
}

#[test]
fn wrong_options_are_refused_before_anything_is_spent() {
    let (main, _) = room();
    all_fail(
        &main,
        "bad_argument",
        &[
            "agent::run(1)",
            "agent::run(())",
            r#"agent::run("x", #{agent: "boss"})"#,
            r#"agent::run("x", #{steps: 1})"#,
            r#"agent::run("x", #{max_steps: 0})"#,
            r#"agent::run("x", #{limits: 1})"#,
            r#"agent::run("x", #{grant: 5})"#,
            r#"agent::run("x", #{world: "w"})"#,
            r#"agent::run("x", #{world: world::fork(), effects: []})"#,
            r#"agent::acting_as("boss", || chat::post("x"))"#,
        ],
    );
    assert_eq!(main.totals().spent.len(), 0);
    let without_model = funded(builder());
    assert_eq!(code(&without_model, r#"agent::run("x")"#), Code::NotFound);
}

#[test]
fn lent_effects_end_with_their_closure() {
    let (main, _) = room();
    gives_in(
        &main,
        r#"let w = world::fork(#{effects: [], grant: #{tokens: 40}});
           let old = w.run(|| world::fork());
           let found = w.lend_effects(|| { world::fork(); web::search("x") });
           code_of(|| w.lend_effects(|| { world::fork(); old.refresh(); throw 1 }));
           [found, w.run(|| [budget::balance().tokens, world::children() == [old], code_of(|| web::search("x"))])]"#,
        r#"["found", [10, true, "effect_denied"]]"#,
    );
}

#[test]
fn a_replay_shows_hexadecimal_text_and_notices_any_other_change() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("calls.jsonl");
    let prompts = Prompts::default();
    let script = r#"agent::run(`do: run ["0123456789abcd", world::current(), n] --- done`, #{grant: #{tokens: 20}}).answer"#;
    let recording = with_model(&prompts).record(File::create(&path).unwrap());
    show(&funded(recording), &format!("let n = 1; {script}"));
    assert!(last_turns(&prompts)[1].contains("0123456789abcd"));
    let replaying = || {
        let recording = BufReader::new(File::open(&path).unwrap());
        funded(builder().replay(recording).unwrap())
    };
    gives_in(&replaying(), &format!("let n = 1; {script}"), r#""done""#);
    let changed = code(&replaying(), &format!("let n = 2; {script}"));
    assert_eq!(changed, Code::ReplayDiverged);
}

#[test]
fn a_resumed_run_goes_on_as_whoever_started_it() {
    for savepoint in ["", r#"savepoint("here", ());"#] {
        let home = tempfile::tempdir().unwrap();
        let open = || funded(with_model(&Prompts::default()).home(home.path()));
        let script = format!(
            r#"chat::post("first"); {savepoint}
               agent::run("do: run bank::pay(1) --- paid", #{{effects: ["bank"], grant: #{{tokens: 20}}}}).world.merge();
               chat::post("last");"#
        );
        let options = RunOptions::new().name("job").settle(Settle::Review);
        let stopped = open().run(script, &options).result;
        assert_eq!(stopped.unwrap_err().code(), Code::Waiting);
        let main = open().acting_as("bob").unwrap();
        main.resume_with("job", &Decision::Approve).result.unwrap();
        let job = main.named("job").unwrap();
        job.propose("it is paid", &[]).unwrap();
        let authors = job.proposal().unwrap().unwrap().authors;
        assert_eq!(authors, ["ann", "ann/agent"]);
        assert!(job.history().unwrap().iter().all(|it| it.by == "ann"));
        let speakers = "chat::messages().map(|m| m.by).unique()";
        gives_in(&job, speakers, r#"["ann", "ann/agent"]"#);
    }
}

#[test]
fn a_paused_agent_keeps_its_persona_and_its_steps_and_hears_remarks() {
    let (main, prompts) = room();
    show(
        &main,
        r#"chat::post("before");
           let task = `do: run chat::post("aside"); 1 --- run 2`;
           let w = agent::run(task, #{agent: "editor", max_steps: 1, grant: #{tokens: 50}}).world;
           w.run(|| chat::post("looks good"));
           agent::run("go on", #{world: w, max_steps: 1});
           w.run(|| chat::post("nearly", #{to: "cook", reply_to: chat::messages()[0].id}));
           agent::run((), #{world: w, max_steps: 1});
           agent::run("do: done", #{world: w});
           agent::run("do: done", #{world: w, agent: "agent"});"#,
    );
    let prompts = prompts.lock().unwrap();
    let is_editor = |prompt: &Value| {
        prompt[1]["system"]
            .as_str()
            .unwrap()
            .starts_with("You edit")
    };
    let editors = Vec::from_iter(prompts.iter().map(is_editor));
    assert_eq!(editors, [true, true, true, true, false]);
    let outline = |turn: &Value| match turn["role"].as_str().unwrap() {
        "user" => turn["content"].as_str().unwrap().chars().take(10).collect(),
        role => role.to_string(),
    };
    let turns = Vec::from_iter(prompts[3][0].as_array().unwrap().iter().map(outline));
    assert_eq!(
        turns.join("|"),
        "do: run ch|assistant|Value: 1|looks good|go on|assistant|Value: 2|nearly|assistant|Value: 2|do: done"
    );
}

#[test]
fn the_receipts_of_a_proposals_descendants_have_its_id() {
    let (main, _) = room();
    show(
        &main,
        r#"web::search("outside");
           let w = world::fork(#{grant: #{tokens: 200}});
           w.run(|| {
               web::search("own");
               let first = agent::run("do: run 1 --- done", #{max_steps: 1, grant: #{tokens: 10}}).world;
               agent::run((), #{world: first.copy(#{grant: #{tokens: 10}})}).world.merge();
               world::map([1], |n| web::search("member"));
               for child in world::children() { child.discard(); }
           });
           w.propose("pr");"#,
    );
    let proposal = main.named("pr").unwrap();
    show(&proposal, r#"web::search("later")"#);
    let receipts = main.receipts().unwrap();
    assert_eq!(receipts.len(), 6);
    assert_eq!(receipts[0].fork, None);
    let has_id = |receipt: &Receipt| receipt.fork == Some(proposal.id());
    assert!(receipts[1..5].iter().all(has_id));
    assert_eq!(receipts[5].within, proposal.id());
    assert_eq!(receipts[5].fork, None);
}
