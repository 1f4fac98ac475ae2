//! Reading a query from data, and refusing one that has no meaning.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{Clause, DatalogRule, Query, Relation, Term, strata};
use crate::error::{Error, Result, did_you_mean};
use crate::interp::compile::code::Operator;
use crate::knowledge::datum::order;
use crate::limits::{Meter, with_stack};
use crate::memory::Charge;
use crate::value::{Array, Text, Value};

/// The most arguments of a rule or columns of a row, clauses of a body, and rules of a query.
const MAX_ARITY: usize = 64;
const MAX_CLAUSES: usize = 128;
const MAX_RULES: usize = 10_000;
/// A parsed query takes at most this many times the bytes of its data.
const PARSED_SIZE: usize = 4;
/// How much of a clause an error quotes.
const QUOTED_BYTES: usize = 200;

const CLAUSES: &str = r#"a clause is `[key, field, value]`, `#{rule: "name", args: [..]}`, `#{test: ["?n", ">", 3]}` or `#{not: clause}`"#;
const RULES: &str =
    r#"a rule is `[#{rule: "name", args: ["?x"]}, clause, ..]`, and `rules` is an array of them"#;

type Names = IndexSet<Text, RandomState>;

fn malformed(what: &str, given: &Value, hint: &str) -> Error {
    let given = given.preview(QUOTED_BYTES);
    Error::bad_argument(format!("{given} is not {what}")).with_hint(hint)
}

fn require_at_most(most: usize, count: usize, what: &str) -> Result<()> {
    if count <= most {
        return Ok(());
    }
    let message = format!("there are {count} {what}, and the most is {most}");
    Err(Error::bad_argument(message).with_hint("divide the query"))
}

/// The value of a map whose only field is `name`.
fn only_field<'v>(given: &'v Value, name: &str) -> Option<&'v Value> {
    given.as_map().filter(|map| map.len() == 1)?.field(name)
}

/// The name and the arguments of `#{rule, args}`.
fn rule_call(given: &Value) -> Option<(&Text, &Array)> {
    let map = given.as_map().filter(|map| map.len() == 2)?;
    Some((
        map.field("rule")?.as_text()?,
        map.field("args")?.as_array()?,
    ))
}

fn triple(given: &Value) -> Option<[&Value; 3]> {
    let items = given.as_array().filter(|items| items.len() == 3)?;
    Some([items.get(0)?, items.get(1)?, items.get(2)?])
}

impl Query {
    /// Reads the parts of `#{find, where, rules}`, which must be data that the meter has admitted.
    pub fn parse(find: &Array, clauses: &Array, rules: &Array, meter: &mut Meter) -> Result<Self> {
        let mut bytes = 0;
        for part in [find, clauses, rules] {
            bytes += PARSED_SIZE * meter.admit(&part.clone().into())?.bytes();
        }
        meter.reserve(bytes)?;
        require_at_most(MAX_RULES, rules.len(), "rules")?;

        let mut definitions = Definitions::default();
        let declared = rules.iter().map(|rule| definitions.declare(rule));
        for (relation, head, rule) in declared.collect::<Result<Vec<_>>>()? {
            let place = format!("the rule {:?}", definitions.relations[relation].name);
            let parsed = definitions.rule(head, rule.iter().skip(1));
            let parsed = parsed.map_err(|error| error.about(place))?;
            definitions.relations[relation].rules.push(parsed);
        }

        let is_variable = |item: &&Value| item.as_text().is_some_and(|it| it.starts_with('?'));
        if let Some(item) = find.iter().find(|item| !is_variable(item)) {
            let hint = r#"`find` lists variables, which start with `?`: `find: ["?name"]`"#;
            return Err(malformed("a variable", item, hint));
        }
        let goal = definitions.rule(find, clauses.iter())?;
        let mut relations = definitions.relations;
        relations.push(Relation {
            name: "where".into(),
            arity: find.len(),
            rules: vec![goal],
            stratum: 0,
        });
        strata::assign(&mut relations, meter)?;
        Ok(Self {
            relations,
            _charge: Charge::new(bytes),
        })
    }
}

#[derive(Default)]
struct Definitions {
    names: Names,
    relations: Vec<Relation>,
}

impl Definitions {
    /// Gives the number of a rule's relation, the arguments of its head, and the whole rule.
    fn declare<'v>(&mut self, given: &'v Value) -> Result<(usize, &'v Array, &'v Array)> {
        let parts = given
            .as_array()
            .and_then(|rule| Some((rule_call(rule.get(0)?)?, rule)));
        let ((name, head), rule) = parts.ok_or_else(|| malformed("a rule", given, RULES))?;
        if self.names.insert(name.clone()) {
            self.relations.push(Relation {
                name: name.clone(),
                arity: head.len(),
                rules: Vec::new(),
                stratum: 0,
            });
        }
        Ok((self.relation(name, head)?, head, rule))
    }

    fn relation(&self, name: &Text, args: &Array) -> Result<usize> {
        let Some(relation) = self.names.get_index_of(name) else {
            let hint = did_you_mean(name, self.names.iter().map(Text::as_str));
            let message = format!("there is no rule named {name:?}");
            return Err(Error::bad_argument(message).with_hint(hint.unwrap_or(RULES.into())));
        };
        let arity = self.relations[relation].arity;
        if args.len() != arity {
            let given = args.len();
            let message = format!("the rule {name:?} has {arity} arguments, and is given {given}");
            return Err(Error::bad_argument(message)
                .with_hint("give all of its heads and uses the same number"));
        }
        Ok(relation)
    }

    fn rule<'v>(&self, head: &Array, body: impl Iterator<Item = &'v Value>) -> Result<DatalogRule> {
        let mut body = Vec::from_iter(body);
        require_at_most(MAX_ARITY, head.len(), "arguments or columns")?;
        require_at_most(MAX_CLAUSES, body.len(), "clauses")?;
        // A variable takes the first of equal values such as 3 and 3.0, so the written order must not count.
        body.sort_by(|a, b| order(a, b));
        let mut parser = RuleParser {
            definitions: self,
            variables: Names::default(),
        };
        let mut rule = DatalogRule {
            head: parser.terms(head)?,
            body: (body.iter().map(|given| parser.clause(given))).collect::<Result<_>>()?,
            is_shared: vec![false; parser.variables.len()],
        };
        let binding = rule.body.iter().filter(|clause| clause.binds());
        for variable in binding.flat_map(Clause::variables) {
            rule.is_shared[variable] = true;
        }

        let is_unbound = |variable: &usize| !rule.is_shared[*variable];
        if let Some(variable) = rule.head.iter().filter_map(Term::variable).find(is_unbound) {
            return Err(parser.unbound(variable, &head.clone().into(), &rule));
        }
        for (clause, given) in rule.body.iter().zip(body) {
            if let Some(variable) = clause.variables().find(is_unbound)
                && !may_have_own_variables(clause, &rule)
            {
                return Err(parser.unbound(variable, given, &rule));
            }
        }
        Ok(rule)
    }
}

/// A `not` may have variables that stand for anything, if it also says what it is about.
fn may_have_own_variables(clause: &Clause, rule: &DatalogRule) -> bool {
    let has_shared = clause.variables().any(|variable| rule.is_shared[variable]);
    match clause.innermost() {
        Clause::Fact([key, ..]) => has_shared || key.constant().is_some(),
        Clause::Use(_, args) => has_shared || args.iter().any(|arg| arg.constant().is_some()),
        _ => false,
    }
}

struct RuleParser<'d> {
    definitions: &'d Definitions,
    variables: Names,
}

impl RuleParser<'_> {
    fn term(&mut self, given: &Value) -> Term {
        match given {
            Value::Text(name) if name.starts_with('?') => {
                Term::Variable(self.variables.insert_full(name.clone()).0)
            }
            _ => Term::Constant(only_field(given, "literal").unwrap_or(given).clone()),
        }
    }

    fn terms(&mut self, given: &Array) -> Result<Vec<Term>> {
        require_at_most(MAX_ARITY, given.len(), "arguments")?;
        Ok(given.iter().map(|item| self.term(item)).collect())
    }

    fn clause(&mut self, given: &Value) -> Result<Clause> {
        if let Some(parts) = triple(given) {
            let terms = parts.map(|part| self.term(part));
            let mut names = terms[..2].iter().filter_map(Term::constant);
            if names.any(|name| name.as_text().is_none()) {
                return Err(malformed("a fact", given, "a key and a field are strings"));
            }
            return Ok(Clause::Fact(terms));
        }
        if let Some((name, args)) = rule_call(given) {
            let relation = self.definitions.relation(name, args)?;
            return Ok(Clause::Use(relation, self.terms(args)?));
        }
        if let Some([left, symbol, right]) = only_field(given, "test").and_then(triple) {
            let operator = symbol.as_text().and_then(|symbol| Operator::named(symbol));
            let Some(operator) = operator.filter(|operator| operator.compares()) else {
                let hint = r#"the middle of a test is "==", "!=", "<", "<=", ">" or ">=""#;
                return Err(malformed("a comparison", symbol, hint));
            };
            return Ok(Clause::Test(operator, [self.term(left), self.term(right)]));
        }
        match only_field(given, "not") {
            Some(inner) => Ok(Clause::Not(with_stack(|| self.clause(inner))?.into())),
            None => Err(malformed("a clause", given, CLAUSES)),
        }
    }

    fn unbound(&self, variable: usize, place: &Value, rule: &DatalogRule) -> Error {
        let name = &self.variables[variable];
        let named = self.variables.iter().zip(&rule.is_shared);
        let bound = named
            .filter(|(_, is_bound)| **is_bound)
            .map(|(it, _)| it.as_str());
        let hint = did_you_mean(name, bound).unwrap_or_else(|| {
            "only a fact or a use of a rule binds a variable, and no `test` or `not` does".into()
        });
        let place = place.preview(QUOTED_BYTES);
        Error::bad_argument(format!("the variable {name:?} in {place} is unbound")).with_hint(hint)
    }
}
