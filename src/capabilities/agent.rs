//! `agent::`, a model that works in a child world. Its loop is `agent/run.rhai`.

use std::sync::Arc;

use super::arguments::{self, Options, must_be, text};
use super::help::{PRIMER, overview};
use super::nested;
use crate::effects::{self, CallContext};
use crate::error::{Code, Error, Remedy, Result, did_you_mean};
use crate::interp::{Interpreter, Machine, Program};
use crate::limits::Meter;
use crate::runtime::{CapabilityFunction, Computation, Context, Mode, Request, Rest, Runtime};
use crate::value::{Array, Map, Text, Value, fields};
use crate::worlds::{Node, Tree};

const LOOP: &str = include_str!("agent/run.rhai");

/// The capability that the loop asks.
const ASK: &str = "llm::ask";

const PROTOCOL: &str = "\
You work in a sandbox by writing Rhai. To act, reply with one code block that opens with ```rhai. It is run, \
and you are shown what it printed, and its value or its error. When the task is done, reply with your answer \
and no such block.\n\n\
Your world is a fork. You cannot merge it: whoever gave you the task will review what you have changed.";

/// The persona of an agent that is given none. A host may define it like any other.
const DEFAULT_PERSONA: &str = "agent";
const DEFAULT_MAX_STEPS: usize = 20;
/// The limits of each of a model's scripts, so that a runaway costs a step and not the evaluation.
const DEFAULT_FUEL: i64 = 100_000_000;
const DEFAULT_MEMORY: i64 = 256 << 20;

/// The hexadecimal digits of an id, and those of the shortest hash.
const ID_DIGITS: usize = 14;
const HASH_DIGITS: usize = 32;

const OWN_OPTIONS: &[&str] = &["agent", "max_steps", "world"];
/// These are passed on to `world::fork`,
const FORK_OPTIONS: &[&str] = &["grant", "effects", "rights", "limits"];
/// and these to `llm::ask`.
const MODEL_OPTIONS: &[&str] = &["model", "max_tokens", "temperature"];

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        nested(
            "agent::run(task, options?)",
            "Lets a model write Rhai in a new child until it says that it is done, and gives `#{world, \
             answer, steps}`, with the world open and the conversation in its `chat`. `answer` is `()` if \
             `max_steps` (20) ran out. Options: `agent` (a persona), `grant` (pays for the model and the \
             tools), `effects` (none), `rights`, `limits`, `model`, `max_tokens`, `temperature`, and \
             `world`, to go on in that of an earlier run, with its conversation and its persona.",
            |request| Box::pin(run(request)),
        ),
        nested(
            "agent::briefing(persona?)",
            "A system prompt for a model that works in this world: the persona's text, the primer, and what \
             can be called here.",
            |request| Box::pin(briefing(request)),
        ),
        nested(
            "agent::repeatable(text)",
            "The text, for a prompt. A replay or a resumed Run gets it with the ids of worlds and versions \
             that it had the first time, so that the prompt is the same.",
            |request| Box::pin(repeatable(request)),
        ),
        nested(
            "agent::acting_as(persona, closure)",
            "Calls the closure with `USER/PERSONA` as who acts. Only data and world ids come back.",
            |request| Box::pin(acting_as(request)),
        ),
    ]
}

/// The name of a persona, with its text.
fn persona<'a>(given: &Value, runtime: &'a Runtime, meter: &Meter) -> Result<(Text, &'a str)> {
    let name = match given {
        Value::Unit => DEFAULT_PERSONA.into(),
        _ => text(given, "the persona")?.clone(),
    };
    if let Some(system) = runtime.personas.get(&name) {
        return Ok((name, system));
    }
    Tree::check_name(&name)?;
    // A recording has the briefings, so its host need not have the personas.
    if name.as_str() == DEFAULT_PERSONA || CallContext::is_replaying(meter) {
        return Ok((name, ""));
    }
    let known = || runtime.personas.keys().map(Text::as_str);
    let hint = did_you_mean(&name, known()).unwrap_or_else(|| {
        let known = Vec::from_iter(known());
        format!("only the host defines personas, and it has {known:?}")
    });
    Err(Error::bad_argument(format!("there is no persona {name:?}")).with_hint(hint))
}

async fn briefing(request: Request<'_, '_>) -> Result<Value> {
    let runtime = request.cx.runtime;
    let (name, system) = persona(request.arg(0), runtime, request.meter)?;
    let policy = request.cx.world.policy().clone();
    let watchdog = request.meter.watchdog();
    let written = async {
        let calls = overview(runtime, &policy, &watchdog).await?;
        let text = format!(
            "{system}\n\n{PROTOCOL}\n\n{PRIMER}\n## What you may call\n\n\
             `help(\"name\")` explains any of these.\n\n{calls}"
        );
        Ok(Value::from(text.trim_start()))
    };
    let Request { cx, meter, .. } = request;
    let args = Value::from_iter([name]);
    let text = effects::describe_host("agent::briefing", args, cx.world, meter, written).await?;
    let bytes = meter.admit(&text)?.bytes();
    meter.burn(bytes)?;
    meter.reserve(bytes)?;
    Ok(text)
}

async fn repeatable(request: Request<'_, '_>) -> Result<Value> {
    let given = text(request.arg(0), "the text")?.clone();
    let Request { cx, meter, .. } = request;
    meter.burn(given.len())?;
    meter.reserve(given.len())?;
    let outline = without_ids(&given);
    if outline == given.as_str() {
        return Ok(given.into());
    }
    let seen = effects::as_first_seen(given.clone().into(), cx.world, meter)?;
    // A text that differs in more than its ids must still show that the script has diverged.
    let is_alike = seen.as_text().is_some_and(|it| without_ids(it) == outline);
    let chosen = if is_alike { seen } else { given.into() };
    let args = Value::from_iter([Text::from(outline)]);
    let chosen = async { Ok(chosen) };
    effects::describe_host("agent::repeatable", args, cx.world, meter, chosen).await
}

/// `text` with `#` for each digit of what may be an id, alone or run together with a word.
fn without_ids(text: &str) -> String {
    let mut outline = String::with_capacity(text.len());
    for piece in text.split_inclusive(|c: char| !c.is_ascii_hexdigit()) {
        let digits = piece.trim_end_matches(|c: char| !c.is_ascii_hexdigit());
        let is_number = digits.bytes().all(|digit| digit.is_ascii_digit());
        let may_hold_id = (ID_DIGITS..HASH_DIGITS).contains(&digits.len()) && !is_number;
        if digits.len() == ID_DIGITS || may_hold_id {
            outline.extend(digits.chars().map(|_| '#'));
            outline.push_str(&piece[digits.len()..]);
        } else {
            outline.push_str(piece);
        }
    }
    outline
}

async fn acting_as(request: Request<'_, '_>) -> Result<Value> {
    let (name, _) = persona(request.arg(0), request.cx.runtime, request.meter)?;
    let function = arguments::function(request.arg(1), "the closure")?;
    let computation = Computation::calling(&function, &request.closures());
    let Request { cx, meter, .. } = request;
    let own = cx.world.stamp().clone();
    let actor = format!("{}/{name}", own.by).into();
    cx.world.set_stamp(&actor, &own.action);
    let result = complete(computation, cx, meter).await;
    cx.world.set_stamp(&own.by, &own.action);
    result.map_err(|error| error.leaving(|| format!("the persona {name}")))
}

/// Runs a computation with variables of its own to its end, in the selected world.
async fn complete(
    mut computation: Computation,
    cx: &mut Context<'_>,
    outer: &mut Meter,
) -> Result<Value> {
    let mut meter = outer.nested(None)?;
    let cx = &mut Context::new(cx.runtime, cx.world, cx.output, Mode::Plain);
    let rest = computation.drive(cx, &mut meter).await;
    outer.absorb(meter);
    match rest? {
        Rest::Done(value) => outer.admit_result(&value).map(|()| value),
        Rest::Event(_) => Err(Error::runtime("nothing here can answer the call")),
    }
}

async fn run(mut request: Request<'_, '_>) -> Result<Value> {
    let options = settings(&request)?;
    require_model(request.cx)?;
    let task = request.arg(0).clone();
    let mut variables = Interpreter::default();
    variables.define("task".into(), task);
    variables.define("options".into(), options);
    let callers = request.interpreter();
    let Request { cx, meter, .. } = request;
    let program = Program::compile_as_ours(&cx.runtime.language, LOOP, meter)?;
    let computation = Computation::new(Machine::evaluating(variables, program));
    // The child then starts with the caller's variables as they are now, as any fork does.
    let committed = Arc::clone(cx.world.interpreter());
    cx.world.set_interpreter(callers);
    let result = complete(computation, cx, meter).await;
    cx.world.set_interpreter(committed);
    result
}

fn require_model(cx: &Context) -> Result<()> {
    let policy = cx.world.policy();
    cx.runtime.require_namespace(policy, &"llm".into())?;
    if cx.runtime.function(ASK).is_some() || policy.stubs.contains_key(&Text::from(ASK)) {
        return Ok(());
    }
    let message = "`agent::run` needs a model, and this host has none";
    Err(Error::new(Code::NotFound, message)
        .with_hint(format!(
            "give the host a model, or this world a stub for `{ASK}`"
        ))
        .with_remedy(Remedy::AddModel))
}

/// The options of `agent::run`, checked and with their defaults, as its loop takes them.
fn settings(request: &Request) -> Result<Value> {
    let known = [OWN_OPTIONS, FORK_OPTIONS, MODEL_OPTIONS];
    let options = Options::new("agent::run", request.arg(1), &known)?;
    let passed_on = |names: &[&str]| -> Map {
        let given = |&name: &&str| Some((name.into(), options.get(name)?.clone()));
        names.iter().filter_map(given).collect()
    };
    let given = |name| options.get(name).cloned().unwrap_or_default();
    let (persona, _) = persona(&given("agent"), request.cx.runtime, request.meter)?;

    let world = given("world");
    let is_continued = !world.is_unit();
    let mut fork = passed_on(FORK_OPTIONS);
    if is_continued && Node::of(&world).is_none() {
        return Err(must_be("`world`", "the world of an earlier run", &world));
    }
    if is_continued && let Some(name) = fork.keys().next() {
        let message =
            format!("`{name}` is for a new world, and `world` goes on in one that exists");
        return Err(Error::bad_argument(message).with_hint("pass it to that world's `copy`"));
    }
    if !(is_continued && request.arg(0).is_unit()) {
        text(request.arg(0), "the task")?;
    }

    fork.insert("purpose".into(), "agent".into());
    if fork.field("effects").is_none() {
        fork.insert("effects".into(), Array::new().into());
    }
    if let Some(limits) = with_default_limits(given("limits")) {
        fork.insert("limits".into(), limits.into());
    }
    Ok(fields! {
        "agent" => persona,
        "fork" => fork,
        "is_continued" => is_continued,
        "keeps_persona" => given("agent").is_unit(),
        "llm" => passed_on(MODEL_OPTIONS),
        "max_steps" => options.count("max_steps", 1)?.unwrap_or(DEFAULT_MAX_STEPS),
        "world" => world,
    })
}

/// `None` if `given` is no map, which `world::fork` then refuses.
fn with_default_limits(given: Value) -> Option<Map> {
    let mut limits = match given {
        Value::Unit => Map::new(),
        _ => given.as_map()?.clone(),
    };
    for (name, default) in [("fuel", DEFAULT_FUEL), ("memory", DEFAULT_MEMORY)] {
        if limits.field(name).is_none() {
            limits.insert(name.into(), default.into());
        }
    }
    Some(limits)
}
