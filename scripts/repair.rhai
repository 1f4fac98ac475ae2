// Repairs a small project against its tests. Several attempts edit their own copies of the files,
// and after each edit those that fail fewest tests are copied over the others.
//
//     manyworlds run scripts/repair.rhai --in scripts/data/calendar --config scripts/stand_in.toml
//
// With `--config scripts/model.toml`, a real model proposes the edits. `--out FOLDER` writes the result.

const FILE = "calendar.sh";
const MAX_EDITS = 6;
const EDIT = #{
    type: "object",
    properties: #{before: #{type: "string"}, after: #{type: "string"}},
    required: ["before", "after"],
};

// The stand-in guesses among a few edits, of which half are wrong.
fn stand_in(prompt, options) {
    budget::spend(#{tokens: prompt.len() / 4});
    let guesses = [
        ["[ $(($1 % 4)) -eq 0 ]", "[ $(($1 % 400 == 0 || ($1 % 4 == 0 && $1 % 100 != 0))) -eq 1 ]"],
        ["[ $(($1 % 4)) -eq 0 ]", "[ $(($1 % 400)) -eq 0 ]"],
        ["4 | 6 | 9)", "4 | 6 | 9 | 11)"],
        ["*) echo 31", "*) echo 30"],
        ["$1 / 3 + 1", "($1 + 2) / 3"],
        ["$1 / 3 + 1", "$1 / 3"],
    ];
    let guess = sample(choice(guesses.filter(|guess| prompt.contains(guess[0]))));
    #{before: guess[0], after: guess[1]}
}

fn has_model() {
    try { world::fork(#{effects: ["llm"]}).discard(); } catch { return false; }
    true
}

// The number of tests that fail. A file that is too broken to run them counts as worse than any.
fn failures(report) {
    if report.stdout.ends_with(`${report.status} failed` + "\n") { report.status } else { 1000 }
}

let attempt = || {
    let report = tool::test();
    for edit in 0..MAX_EDITS {
        if report.status == 0 { break; }
        if edit > 0 { search::branch(); }
        let proposal = llm::ask([
            `Here is ${FILE}:`, fs::read(FILE), "Its tests say:", report.stdout + report.stderr,
            "Fix one bug. `before` is a short piece of the file that occurs once, and `after` replaces it.",
        ].join("\n\n"), #{schema: EDIT, max_tokens: 200, temperature: 0.8});
        fs::edit(FILE, proposal.before, proposal.after);   // An attempt whose edit does not fit is dropped.
        report = tool::test();
        search::score(-failures(report));
    }
    search::score(-failures(report));
    failures(report)
};

let options = #{width: 8, effects: ["tool"], grant: budget::balance()};
if has_model() { options.effects.push("llm"); } else { options.stubs = #{"llm::ask": stand_in}; }

let tokens = budget::balance().tokens;
print(`At first, ${failures(tool::test())} tests fail.`);
let found = search::best(attempt, options);
print(`After ${tokens - budget::balance().tokens} tokens, ${found.value} fail.`);
if found.value > 0 { throw "no attempt has passed all the tests"; }

for change in found.world.diff() {
    let before = change.before.lines();
    let after = change.after.lines();
    print(change.key);
    for line in before.filter(|line| line !in after) { print(`-${line}`); }
    for line in after.filter(|line| line !in before) { print(`+${line}`); }
}
found.world.merge().status
