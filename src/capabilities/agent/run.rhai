// The loop of `agent::run`. It calls only what any script can, so a script can have a loop of its own.
// It is given `task` (text, or `()` to go on) and `options`, which are checked and complete.

// The most characters of each part of a result that the model is shown.
const SHOWN = 4000;

// A message to the agent has its name in `to`, and each message replies to the one before.
fn post(child, text, to, previous) {
    child.run(|| chat::post(text, #{to: to, reply_to: previous}))
}

// The chain of replies that ends in the world's last message, oldest first.
fn last_chain() {
    let messages = chat::messages();
    let chain = [];
    while !messages.is_empty() {
        let message = messages.pop();
        if chain.is_empty() || message.id == chain[-1].reply_to { chain.push(message); }
    }
    chain.reverse();
    chain
}

fn as_turn(message, persona) {
    let is_own = message.to == () && message.by.ends_with(`/${persona}`);
    #{role: if is_own { "assistant" } else { "user" }, content: message.text}
}

// A fence at the start of a line ends a block, so that code may hold others. A model may also forget that.
fn code_in(reply) {
    let blocks = re::find_all("(?si)```rhai\\b[ \\t]*\\r?\\n?(.*?)\\n[ \\t]*```", reply);
    if blocks.is_empty() { blocks = re::find_all("(?si)```rhai\\b\\s*(.*?)(?:```|$)", reply); }
    if blocks.is_empty() { return (); }
    blocks.map(|block| block.groups[0]).join("\n;\n")
}

fn clipped(text) {
    let excess = text.len() - global::SHOWN;
    if excess <= 0 { return text; }
    text.sub_string(0, global::SHOWN) + `... [${excess} more characters are cut]`
}

// The ids of worlds differ each time, and a prompt that held one could be neither replayed nor resumed.
fn without_ids(text) {
    let before = #"World\(|child |#\{"id": "|"(?:parent|owner|base|head)": ""#;
    re::replace(`(${before})[0-9a-f]{14}\b`, text, "${1}...")
}

fn report(outcome) {
    let parts = [];
    if outcome.output != "" { parts.push("Printed:\n" + clipped(outcome.output).trim_end()); }
    for warning in outcome.warnings { parts.push("Warning: " + clipped(warning)); }
    if "error" in outcome {
        let error = outcome.error;
        let place = if error.line == () { "" } else { ` at line ${error.line}` };
        parts.push(`Error ${error.code}${place}: ${clipped(error.message)}`);
        if error.hint != () { parts.push(`Hint: ${error.hint}`); }
    } else {
        parts.push("Value: " + clipped(outcome.value.to_debug()));
    }
    without_ids(parts.join("\n"))
}

// The child pays for the model, though its own code may not be allowed to ask it.
fn ask(child, turns, settings) {
    try {
        return #{text: child.lend_effects(|| llm::ask(turns, settings)).to_string(), is_cut: false};
    } catch (error) {
        if error.reason != "length" { throw; }
        return #{text: error.text, is_cut: true};
    }
}

fn converse(child, chain, options) {
    let persona = options.agent;
    let settings = options.llm;
    settings.system = child.run(|| agent::briefing(persona));
    let turns = chain.map(|message| as_turn(message, persona));
    let last = chain[-1].id;
    for step in 1..=options.max_steps {
        let reply = ask(child, turns, settings);
        last = post(child, reply.text, (), last);
        let code = code_in(reply.text);
        let result = if reply.is_cut {
            "Your reply was too long, so it was cut and nothing was run. Do less in each step."
        } else if code == () {
            return #{answer: reply.text.trim_start().trim_end(), steps: step};
        } else {
            report(child.capture(code))
        };
        last = post(child, result, persona, last);
        turns.push(#{role: "assistant", content: reply.text});
        turns.push(#{role: "user", content: result});
    }
    #{answer: (), steps: options.max_steps}
}

fn work(child, task, options) {
    let chain = if options.is_continued { child.run(|| last_chain()) } else { [] };
    if task != () {
        let previous = if chain.is_empty() { () } else { chain[-1].id };
        chain.push(#{id: post(child, task, options.agent, previous), text: task, to: options.agent});
    }
    if chain.is_empty() { throw "the world has no conversation to go on with, so the agent needs a task"; }
    let result = agent::acting_as(options.agent, || converse(child, chain, options));
    // Forks that the model has left open would keep its world from being merged or copied.
    child.run(|| for fork in world::children() { fork.discard(); });
    result.world = child;
    result
}

if options.is_continued { return work(options.world, task, options); }
let child = world::fork(options.fork);
try {
    return work(child, task, options);
} catch {
    // Nobody else has its id, and it holds the rest of the grant.
    child.discard();
    throw;
}
