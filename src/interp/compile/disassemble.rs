//! Writes bytecode as text, one instruction to a line.

use std::fmt::{self, Display, Formatter};

use super::code::{Bytecode, CallSite, Op, Operand, PlaceExpr, Prefix, Reg, THIS};

/// The most characters of a constant that are shown.
const CONSTANT_CHARS: usize = 60;

/// The listing of one function. A variable's register is `r1`, and a temporary's `t1` where it is
/// read for the last time.
pub struct Disassembly<'a> {
    pub ordinal: usize,
    pub code: &'a Bytecode,
}

impl Display for Disassembly<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let code = self.code;
        writeln!(f, "{}: {} registers", self.title(), code.registers)?;
        for (register, name) in (THIS + 1..).zip(code.globals.iter().chain(&code.params)) {
            writeln!(f, "  r{register} is {name}")?;
        }
        for (pc, (op, (line, _))) in code.ops.iter().zip(&code.positions).enumerate() {
            writeln!(f, "  {pc:>4}  line {line:<4} {}", self.instruction(*op))?;
        }
        for handler in &code.handlers {
            let span = format!("{}..{}", handler.start, handler.end);
            match handler.target {
                Some(target) => {
                    writeln!(f, "  {span} catches into r{} at {target}", handler.error)?
                }
                None => writeln!(f, "  {span} handles r{}", handler.error)?,
            }
        }
        Ok(())
    }
}

fn register(register: Reg) -> String {
    match register {
        THIS => "this".into(),
        _ => format!("r{register}"),
    }
}

fn temporaries(first: Reg, count: usize) -> String {
    let names = (first..).take(count).map(|register| format!("t{register}"));
    Vec::from_iter(names).join(", ")
}

fn branch(when: bool, condition: &str, to: u32) -> String {
    let word = if when { "if" } else { "unless" };
    format!("jump {to} {word} {condition}")
}

impl Disassembly<'_> {
    fn title(&self) -> String {
        let name = &self.code.name;
        match &self.code.this_type {
            _ if self.ordinal == 0 => "top level".into(),
            _ if name.is_empty() => format!("closure {}", self.ordinal),
            Some(this_type) => format!("fn {this_type}.{name}"),
            None => format!("fn {name}"),
        }
    }

    fn operand(&self, operand: Operand) -> String {
        if operand.is_constant() {
            self.code.constants[operand.index()].preview(CONSTANT_CHARS)
        } else if operand.is_temporary() {
            format!("t{}", operand.index())
        } else {
            register(operand.index() as Reg)
        }
    }

    fn place(&self, place: &PlaceExpr) -> String {
        let mut text = self.operand(place.root_operand());
        for step in &place.steps {
            let key = self.operand(step.key);
            if step.optional {
                text.push('?');
            }
            if step.field {
                text += &format!(".{}", key.trim_matches('"'));
            } else {
                text += &format!("[{key}]");
            }
        }
        text
    }

    fn call(&self, site: &CallSite) -> String {
        let name = site.qualified_name();
        let mut args = Vec::from_iter((1..=site.count).map(|at| format!("t{}", site.window + at)));
        let place = site.place.as_ref().map(|place| self.place(place));
        if site.method {
            let receiver = place.unwrap_or_else(|| format!("t{}", site.window));
            return format!("{receiver}.{name}({})", args.join(", "));
        }
        if let (Some(place), Some(first)) = (place, args.first_mut()) {
            *first = place;
        }
        format!("{name}({})", args.join(", "))
    }

    fn instruction(&self, op: Op) -> String {
        let code = self.code;
        let show = |operand| self.operand(operand);
        let assign = |dst, value: String| format!("{} = {value}", register(dst));
        match op {
            Op::Move { dst, src } => assign(dst, show(src)),
            Op::Bind { dst, src } => format!("bind {}", assign(dst, show(src))),
            Op::Alias { dst, variable } => assign(dst, format!("alias {}", register(variable))),
            Op::Share { variable, constant } => {
                let kind = if constant { "constant " } else { "" };
                format!("share {kind}{}", register(variable))
            }
            Op::Clear { from, count: 1 } => format!("clear r{from}"),
            Op::Clear { from, count } => format!("clear r{from}..r{}", from + count),
            Op::Require { variable } => format!("require {}", register(variable)),
            Op::Lookup { dst, name } => assign(dst, format!("lookup {}", show(name))),
            Op::Publish { name, src } => format!("publish {} = {}", show(name), show(src)),
            Op::IsDefined { dst, name, .. } => assign(dst, format!("is_defined {}", show(name))),
            Op::Unary { operator, dst, src } => {
                let symbol = match operator {
                    Prefix::Minus => '-',
                    Prefix::Plus => '+',
                    Prefix::Not => '!',
                };
                assign(dst, format!("{symbol}{}", show(src)))
            }
            Op::Binary {
                operator,
                dst,
                a,
                b,
            } => assign(
                dst,
                format!("{} {} {}", show(a), operator.symbol(), show(b)),
            ),
            Op::Update {
                operator,
                variable,
                src,
            } => {
                format!(
                    "{} {} {}",
                    register(variable),
                    operator.assignment(),
                    show(src)
                )
            }
            Op::Jump { to } => format!("jump {to}"),
            Op::JumpIf {
                condition,
                when,
                to,
            } => branch(when, &show(condition), to),
            Op::JumpIfCompare {
                operator,
                a,
                b,
                when,
                to,
            } => branch(
                when,
                &format!("{} {} {}", show(a), operator.symbol(), show(b)),
                to,
            ),
            Op::JumpIfUnit { src, when, to } => {
                branch(when, &format!("{} is ()", register(src)), to)
            }
            Op::JumpIfCase {
                src,
                case,
                range,
                to,
            } => {
                let test = if range { "in" } else { "is" };
                format!("jump {to} if {} {test} {}", register(src), show(case))
            }
            Op::Iterate { state, src } => assign(state, format!("iterate {}", show(src))),
            Op::Next {
                state,
                variable,
                to,
            } => format!("jump {to} if r{variable} = next r{state}"),
            Op::Array { dst, first, count } => {
                assign(dst, format!("[{}]", temporaries(first, count as usize)))
            }
            Op::Map { dst, first, keys } => {
                let count = code.constants[keys.index()]
                    .as_array()
                    .map_or(0, |keys| keys.len());
                assign(
                    dst,
                    format!("map {} of [{}]", show(keys), temporaries(first, count)),
                )
            }
            Op::Concat { dst, first, count } => assign(
                dst,
                format!("concat {}", temporaries(first, count as usize)),
            ),
            Op::Closure { dst, ordinal } => assign(dst, format!("closure {ordinal}")),
            Op::Get { dst, place } => assign(dst, self.place(&code.places[place as usize])),
            Op::Set {
                place,
                operator,
                src,
            } => {
                let symbol = operator.map_or("=", |operator| operator.assignment());
                format!(
                    "{} {symbol} {}",
                    self.place(&code.places[place as usize]),
                    show(src)
                )
            }
            Op::Call { dst, site } => assign(dst, self.call(&code.sites[site as usize])),
            Op::Return { src } => format!("return {}", show(src)),
            Op::Throw { src } => format!("throw {}", show(src)),
            Op::Caught { dst, error } => assign(dst, format!("caught r{error}")),
            Op::Import { path, alias, .. } => format!("import {} as {}", show(path), show(alias)),
            Op::Unsupported { what } => format!("unsupported {}", show(what)),
        }
    }
}
