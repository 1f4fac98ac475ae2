// Steers a slow text generator, which costs a token a word, to write without the letter "e".
//
//     manyworlds run scripts/steer.rhai --budget tokens=400 \
//         --tool 'next_word=sh scripts/tools/next_word.sh' --tool-cost next_word=tokens:1
//
// A draft that breaks the rule stops at once, and a copy of a good draft takes its place and its
// share of the tokens. No word is paid for twice, and the drafts wait for the tool together.

const WORDS = 11;
let tokens = budget::balance().tokens;

let drafts = infer::smc_infer(|| {
    let words = [];
    for i in 0..WORDS {
        let word = tool::next_word(words.len(), sample(uniform(0, 1)));
        condition(!word.contains("e"));
        words.push(word);
    }
    words.join(" ")
}, tokens / WORDS, #{effects: ["tool"], grant: #{tokens: tokens}, resample_threshold: 1.0});

print(`Spent ${tokens - budget::balance().tokens} of ${tokens} tokens.`);
print(`Left alone, about 1 draft in ${to_int(exp(-drafts.log_evidence))} would keep the rule.`);
sample(drafts)
