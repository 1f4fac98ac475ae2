// Two agents each propose to spend more of a bakery's budget. Either change fits alone, and they touch
// different keys, so nothing conflicts. The check on the merged state refuses the second.
//
//     printf ':load %s\n:diff flour\n:merge flour\n:merge posters\n' scripts/proposals.rhai |
//       manyworlds --config scripts/stand_in.toml
//
// A script cannot merge what it has proposed, so the REPL does that, and ends with the refusal.
// With `--config scripts/model.toml`, a real model plays both agents.

const WITHIN_BUDGET = `kb::scan("spending/").values().sum() <= kb::get("budget")`;

// The stand-in looks at the key that its task names, raises it by a third, and says so.
fn stand_in(turns, options) {
    budget::spend(#{tokens: 100});
    let key = re::find(#"spending/\w+"#, turns[0].content).text;
    let code = switch turns.len() {
        1 => `kb::get("${key}")`,
        3 => `kb::put("${key}", ${parse_int(re::find(#"\d+"#, turns[-1].content).text) * 4 / 3})`,
        _ => return `I raised ${key} by a third.`,
    };
    "```rhai\n" + code + "\n```"
}

fn has_model() {
    try { world::fork(#{effects: ["llm"]}).discard(); } catch { return false; }
    true
}

// Gives the agent's answer, and a world with its work and its conversation.
fn draft(persona, task) {
    let options = #{agent: persona, grant: #{tokens: 60000}, max_steps: 6};
    if has_model() { return agent::run(task, options); }
    // A world with a stub cannot be proposed, so the agent works beneath one that has none.
    let plain = world::fork(#{grant: options.grant});
    let answers = plain.run(|| world::map([task], |task| {
        let result = agent::run(task, options);
        result.world.merge();
        result.answer
    }, #{stubs: #{"llm::ask": stand_in}}));
    #{world: plain, answer: answers[0]}
}

kb::put("budget", 100);
kb::put("spending/flour", 45);
kb::put("spending/posters", 36);

for job in [#{item: "flour", persona: "baker"}, #{item: "posters", persona: "marketer"}] {
    let task = `Raise the number under the key spending/${job.item} of kb by a third. Look at no other key.`;
    let result = draft(job.persona, task);
    result.world.propose(job.item, #{why: result.answer, checks: [WITHIN_BUDGET]});
    print(`The ${job.persona} proposes ${job.item}: ${result.answer}`);
}
