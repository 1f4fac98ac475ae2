// Answers a question over a text that is too long for one prompt. The model never sees the whole
// text: it writes Rhai, which runs in an empty interpreter that holds the text, and which may hand
// pieces to further interpreters. All of them together cannot spend more than one grant.
//
//     manyworlds run scripts/long_text.rhai --config scripts/stand_in.toml
//
// With `--config scripts/model.toml`, a real model writes the code and reads the pieces.

const QUESTION = "Who has the key to the lighthouse?";
const GRANT = 20000;
// A text of up to this many characters is shown to the model.
const SHORT = 2000;
const MAX_DEPTH = 3;

fn made_up_diary() {
    let things = ["oars", "nets", "lamp oil", "rope", "charts", "the key to the boathouse"];
    let people = ["Abel", "Berit", "Cosmo", "Dagny"];
    let days = (1..=20000).map(|day| `Day ${day}: ${people[day % 4]} took ${things[day % 6]}.`);
    days[700] = "Day 701: the lighthouse was painted.";
    days[13370] = "Day 13371: Ingrid took the key to the lighthouse, and has kept it since.";
    days.join("\n")
}

// The stand-in knows one way to search a long text, and one sentence to look for in a short one.
fn stand_in(prompt, options) {
    budget::spend(#{tokens: prompt.len() / 4});
    if prompt.contains("Write Rhai") {
        return #"
            let pieces = text.lines().chunks(40).map(|lines| lines.join("\n"));
            let likely = pieces.filter(|piece| piece.contains("lighthouse"));
            let answers = world::map(likely, |piece| reader::answer(question, piece));
            answers.find(|answer| answer != "unknown") ?? "unknown"
        "#;
    }
    re::find(#"(\w+) took the key to the lighthouse"#, prompt)?.groups?[0] ?? "unknown"
}

fn has_model() {
    try { world::fork(#{effects: ["llm"]}).discard(); } catch { return false; }
    true
}

fn request_for_code(question, text) {
    [
        `Write Rhai code whose value answers this question: ${question}`,
        `The variable "text" holds ${text.len()} characters, and "question" the question. The text begins:`,
        text.sub_string(0, 300),
        #"You have text.lines(), text.contains(word), array.chunks(n), .filter(|x| ..), .map(|x| ..), .find(|x| ..)
          and .join("\n"). reader::answer(question, piece) reads a piece of the text, and gives an answer or
          "unknown". It costs money, so filter first. world::map(pieces, |piece| ..) works on pieces side by
          side. Reply with the code alone."#,
    ].join("\n\n")
}

fn answer(question, text, depth) {
    if text.len() <= global::SHORT {
        let prompt = [text, question, #"Answer in a few words, or say "unknown" if the text does not tell."#];
        return llm::ask(prompt.join("\n\n"), #{max_tokens: 50});
    }
    if depth == global::MAX_DEPTH { throw "the pieces are still too long: make them shorter"; }
    let prompt = request_for_code(question, text);
    for round in 0..3 {
        let code = re::replace("(?m)^```.*$", llm::ask(prompt, #{max_tokens: 400}), "");
        try {
            return run_guest(code, question, text, depth).to_string();
        } catch (error) {
            if error.code == "budget_exceeded" { throw error; }
            prompt += ["", "Your last code was:", code, `It failed: ${error.message}`].join("\n\n");
        }
    }
    "unknown"
}

// The model's code gets no files and no tools: only the model, and half of the tokens that are left.
fn run_guest(code, question, text, depth) {
    let guest = interp::create(#{
        capabilities: ["world", "interp", "budget", "llm", "reader"],
        effects: if has_model() { ["llm"] } else { [] },
        stubs: #{"reader::answer": |question, piece| answer(question, piece, depth + 1)},
        grant: #{tokens: max(1, budget::balance().tokens / 2)},
        limits: #{fuel: 100000000},
    });
    let result = ();
    try {
        result = guest.run(code, #{question: question, text: text});
    } catch (error) {
        guest.discard();
        throw error;
    }
    guest.discard();
    result
}

let text = made_up_diary();
let tokens = budget::balance().tokens;
let options = #{grant: #{tokens: GRANT}};
if !has_model() { options.stubs = #{"llm::ask": stand_in}; }
let reader = world::fork(options);
let found = reader.run(|| answer(QUESTION, text, 0));
reader.discard();
print(`Searched ${text.len()} characters for ${tokens - budget::balance().tokens} of ${GRANT} tokens.`);
found
