// The loop of `agent::run`. It calls only what any script can, so a script can have a loop of its own.
// It is given `task` (text, or `()` to go on) and `options`, which are checked and complete.

// The most characters of each part of a result that the model is shown.
const SHOWN = 4000;

// A message to the agent has its name in `to`, and each message replies to the one before.
fn post(child, text, to, previous) {
    child.run(|| chat::post(text, #{to: to, reply_to: previous}))
}

// The last message that a loop posted, as a reply by a persona, or else the last of all.
fn last_step(messages) {
    let steps = messages.filter(|message| message.reply_to != () && message.by.contains("/"));
    if steps.is_empty() { messages[-1] } else { steps[-1] }
}

// The world's last conversation, oldest first. That is the chain of replies that ends in its last step,
// with the remarks that were posted while the agent was paused.
fn conversation() {
    let messages = chat::messages();
    if messages.is_empty() { return []; }
    let wanted = last_step(messages).id;
    let said = [];
    let remarks = [];
    let next = ();
    while wanted != () && !messages.is_empty() {
        let message = messages.pop();
        message.is_remark = message.id != wanted;
        if message.is_remark {
            remarks.push(message);
            continue;
        }
        // What lies between a reply and its result was posted by the model's own code.
        let has_result = next != () && next.to != () && next.by == message.by;
        if !has_result { said += remarks; }
        said.push(message);
        remarks = [];
        next = message;
        wanted = message.reply_to;
    }
    said.reverse();
    said
}

// Who was last addressed in the chain and has spoken in it, or `()`.
fn persona_in(chain) {
    let speakers = chain.map(|message| message.by).unique();
    let addressed = chain.map(|message| message.to).filter(|name| name != ());
    addressed.reverse();
    addressed.find(|name| speakers.some(|by| by.ends_with(`/${name}`)))
}

fn as_turn(message, persona) {
    let is_own = !message.is_remark && message.to == () && message.by.ends_with(`/${persona}`);
    if is_own { return #{role: "assistant", content: message.text}; }
    #{role: "user", content: agent::repeatable(message.text)}
}

// A fence at the start of a line ends a block, so that code may hold others. A model may also forget that.
fn code_in(reply) {
    let blocks = re::find_all("(?si)```rhai\\b[ \\t]*\\r?\\n?(.*?)\\n[ \\t]*```", reply);
    if blocks.is_empty() { blocks = re::find_all("(?si)```rhai\\b\\s*(.*?)(?:```|$)", reply); }
    if blocks.is_empty() { return (); }
    blocks.map(|block| block.groups[0]).join("\n;\n")
}

fn clipped(text) {
    if text.len() <= global::SHOWN { return text; }
    // Part of an id could not be told from other text.
    let shown = re::replace("[0-9a-fA-F]{1,31}$", text.sub_string(0, global::SHOWN), "");
    shown + `... [${text.len() - shown.len()} more characters are cut]`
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
    agent::repeatable(parts.join("\n"))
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

fn converse(child, said, last, options) {
    let persona = options.agent;
    let settings = options.llm;
    settings.system = child.run(|| agent::briefing(persona));
    let turns = said.map(|message| as_turn(message, persona));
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
    let said = if options.is_continued { child.run(|| conversation()) } else { [] };
    let chain = said.filter(|message| !message.is_remark);
    if options.keeps_persona { options.agent = persona_in(chain) ?? options.agent; }
    let last = if chain.is_empty() { () } else { chain[-1].id };
    if task != () {
        last = post(child, task, options.agent, last);
        said.push(#{text: task, to: options.agent, is_remark: false});
    }
    if said.is_empty() { throw "the world has no conversation to go on with, so the agent needs a task"; }
    let result = agent::acting_as(options.agent, || converse(child, said, last, options));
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
