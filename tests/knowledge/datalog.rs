//! Generated programs against a naive evaluator, and recursive queries against SQLite.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::literal;
use crate::common::expect::value;
use crate::common::{cases, world};

/// They are keys, fields and values alike, so that any variable can join with any other.
const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
const VARIABLES: [&str; 4] = ["?w", "?x", "?y", "?z"];
/// Each rule's name, arity and stratum.
const RELATIONS: [(&str, usize, usize); 5] = [
    ("p", 2, 0),
    ("q", 2, 0),
    ("r", 1, 1),
    ("s", 3, 1),
    ("t", 2, 2),
];

type Rows = BTreeSet<Vec<String>>;
/// The facts are under the empty name.
type Database = BTreeMap<String, Rows>;
type Bindings = BTreeMap<String, String>;

fn texts(array: &Value) -> Vec<String> {
    serde_json::from_value(array.clone()).unwrap()
}

fn resolved(term: &String, bindings: &Bindings) -> String {
    bindings.get(term).unwrap_or(term).clone()
}

fn matches(clause: &Value, bindings: &Bindings, database: &Database) -> Vec<Bindings> {
    let only_if = |holds: bool| Vec::from_iter(holds.then(|| bindings.clone()));
    if let Some(inner) = clause.get("not") {
        return only_if(matches(inner, bindings, database).is_empty());
    }
    if let Some(test) = clause.get("test") {
        let test = Vec::from_iter(texts(test).iter().map(|it| resolved(it, bindings)));
        return only_if(if test[1] == "<" {
            test[0] < test[2]
        } else {
            test[0] != test[2]
        });
    }
    let name = clause["rule"].as_str().unwrap_or_default();
    let terms = texts(clause.get("args").unwrap_or(clause));
    let unify = |row: &Vec<String>| {
        let mut bindings = bindings.clone();
        let fits = terms
            .iter()
            .zip(row)
            .all(|(term, cell)| match term.starts_with('?') {
                true => bindings.entry(term.clone()).or_insert_with(|| cell.clone()) == cell,
                false => term == cell,
            });
        fits.then_some(bindings)
    };
    database
        .get(name)
        .into_iter()
        .flatten()
        .filter_map(unify)
        .collect()
}

fn rows(head: &Value, body: &[Value], database: &Database) -> Rows {
    let mut body = body.to_vec();
    body.sort_by_key(|clause| clause.get("not").or(clause.get("test")).is_some());
    let mut all = vec![Bindings::new()];
    for clause in &body {
        all = all
            .iter()
            .flat_map(|it| matches(clause, it, database))
            .collect();
    }
    let row = |bindings: &Bindings| {
        texts(head)
            .iter()
            .map(|it| resolved(it, bindings))
            .collect()
    };
    all.iter().map(row).collect()
}

/// Applies the rules of each stratum until nothing is new.
fn naive(query: &Value, mut database: Database) -> Rows {
    for stratum in 0..3 {
        let mut before = Database::new();
        while before != database {
            before = database.clone();
            for rule in query["rules"].as_array().unwrap() {
                let name = rule[0]["rule"].as_str().unwrap();
                if RELATIONS.iter().any(|it| it.0 == name && it.2 == stratum) {
                    let found = rows(&rule[0]["args"], &rule.as_array().unwrap()[1..], &database);
                    database.entry(name.into()).or_default().extend(found);
                }
            }
        }
    }
    rows(
        &query["find"],
        query["where"].as_array().unwrap(),
        &database,
    )
}

fn term(rng: &mut StdRng, variables: &[&'static str], constants: f64) -> &'static str {
    let variable = variables
        .choose(rng)
        .filter(|_| !rng.random_bool(constants));
    variable.unwrap_or_else(|| NAMES.choose(rng).unwrap())
}

/// A fact, or a use of a rule below the stratum `below`.
fn atom(rng: &mut StdRng, variables: &[&'static str], below: usize) -> Value {
    let usable = Vec::from_iter(RELATIONS.iter().filter(|it| it.2 < below));
    match usable.choose(rng).filter(|_| rng.random_bool(0.5)) {
        Some((name, arity, _)) => {
            json!({"rule": name, "args": Vec::from_iter((0..*arity).map(|_| term(rng, variables, 0.15)))})
        }
        None => json!([0.15, 0.8, 0.15].map(|constants| term(rng, variables, constants))),
    }
}

/// The clauses, and the variables that they bind.
fn body(rng: &mut StdRng, stratum: usize) -> (Vec<Value>, Vec<&'static str>) {
    let count = rng.random_range(1..=3);
    let mut clauses = Vec::from_iter((0..count).map(|_| atom(rng, &VARIABLES, stratum + 1)));
    let written = json!(clauses).to_string();
    let bound = Vec::from_iter(VARIABLES.into_iter().filter(|it| written.contains(it)));
    if rng.random_bool(0.2) {
        let operator = ["<", "!="].choose(rng);
        clauses.push(json!({"test": [term(rng, &bound, 0.0), operator, term(rng, &bound, 0.3)]}));
    }
    if rng.random_bool(0.3) {
        let mut negated = atom(rng, &bound, stratum);
        if negated.is_array() && rng.random_bool(0.3) {
            negated[2] = json!("?anything");
        } else if negated["rule"] == "p" && rng.random_bool(0.3) {
            negated["args"][0] = json!("?anything");
        }
        clauses.push(json!({"not": negated}));
    }
    clauses.shuffle(rng);
    (clauses, bound)
}

fn program(rng: &mut StdRng) -> Value {
    let mut rules = Vec::new();
    for (name, arity, stratum) in RELATIONS {
        for _ in 0..rng.random_range(1..=3) {
            let (mut rule, bound) = body(rng, stratum);
            let args = Vec::from_iter((0..arity).map(|_| term(rng, &bound, 0.1)));
            rule.insert(0, json!({"rule": name, "args": args}));
            rules.push(rule);
        }
    }
    let (clauses, mut find) = body(rng, 3);
    find.truncate(rng.random_range(1..=3));
    json!({"find": find, "where": clauses, "rules": rules})
}

#[test]
fn generated_programs_give_what_a_naive_evaluator_does() {
    let mut with_rows = 0;
    for seed in 0..cases(300) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let world = world();
        let mut facts = Rows::new();
        for _ in 0..40 {
            facts.insert(Vec::from_iter(
                (0..3).map(|_| term(rng, &[], 1.0).to_owned()),
            ));
        }
        let listed = json!(facts);
        let load = format!(
            "for fact in {listed} {{
                let record = kb::get(fact[0]) ?? #{{}};
                record[fact[1]] = if fact[1] in record {{ [record[fact[1]], fact[2]].flatten() }} else {{ fact[2] }};
                kb::put(fact[0], record);
            }}"
        );
        world.eval(load).unwrap();
        let query = program(rng);
        let expected = naive(&query, Database::from([(String::new(), facts)]));
        with_rows += u64::from(!expected.is_empty());
        let got = value(&world, &format!("kb::query({})", literal(&query)));
        assert_eq!(got, json!(expected), "seed {seed}: {query}");
    }
    assert!(with_rows > cases(300) / 3, "only {with_rows} have rows");
}

#[test]
fn closures_of_cyclic_graphs_are_those_of_sqlite() {
    let edge = |from, to| json!([from, "to", to]);
    let path = |from, to| json!({"rule": "path", "args": [from, to]});
    let recursions = [
        [edge("?a", "?b"), path("?b", "?c")],
        [path("?a", "?b"), edge("?b", "?c")],
        [path("?a", "?b"), path("?b", "?c")],
    ];
    let questions = [
        (json!([path("?a", "?b")]), "SELECT a, b FROM path"),
        (
            json!([path("n1", "?a"), path("?b", "n2")]),
            "SELECT p.b, q.a FROM path p, path q WHERE p.a = 'n1' AND q.b = 'n2'",
        ),
        (
            json!([edge("?a", "?b"), {"not": path("?b", "?a")}]),
            "SELECT a, b FROM edge EXCEPT SELECT b, a FROM path",
        ),
        (
            json!([path("?a", "?a"), edge("?a", "?b")]),
            "SELECT a, b FROM edge WHERE (a, a) IN path",
        ),
    ];
    for seed in 0..cases(6) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let world = world();
        let sqlite = rusqlite::Connection::open_in_memory().unwrap();
        sqlite.execute("CREATE TABLE edge (a, b)", ()).unwrap();
        for from in 0..50 {
            let from = format!("n{from}");
            let count = if from == "n7" && seed == 0 {
                40
            } else {
                rng.random_range(0..=3)
            };
            let to = Vec::from_iter((0..count).map(|_| format!("n{}", rng.random_range(0..60))));
            world
                .eval(format!("kb::put({from:?}, #{{to: {to:?}}})"))
                .unwrap();
            for to in to {
                sqlite
                    .execute("INSERT INTO edge VALUES (?, ?)", (&from, to))
                    .unwrap();
            }
        }
        for (clauses, select) in &questions {
            let sql = format!(
                "WITH RECURSIVE path (a, b) AS (SELECT a, b FROM edge UNION SELECT path.a, edge.b FROM path, edge
                 WHERE path.b = edge.a) SELECT DISTINCT * FROM ({select}) ORDER BY 1, 2"
            );
            let mut statement = sqlite.prepare(&sql).unwrap();
            let pairs = statement.query_map((), |row| <(String, String)>::try_from(row));
            let expected = json!(Vec::from_iter(pairs.unwrap().map(Result::unwrap)));
            for [first, second] in &recursions {
                let rules = json!([
                    [path("?a", "?b"), edge("?a", "?b")],
                    [path("?a", "?c"), first, second]
                ]);
                let query =
                    literal(&json!({"find": ["?a", "?b"], "where": clauses, "rules": rules}));
                assert_eq!(
                    value(&world, &format!("kb::query({query})")),
                    expected,
                    "{query}"
                );
            }
        }
    }
}
