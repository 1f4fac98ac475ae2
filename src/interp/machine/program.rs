//! Bytecode made ready to run: its calls linked, and its instructions specialised.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use super::instruction::Specialised;
use super::specialise::{LocalFunctions, Specialiser};
use crate::error::{Location, Result, Source};
use crate::interp::compile::code::{Bytecode, CallSite, Op, PlaceExpr};
use crate::interp::compile::disassemble::Disassembly;
use crate::interp::compile::{lower, parse};
use crate::interp::stdlib::language::{Language, Symbol, key_of, link_in_prelude};
use crate::interp::stdlib::prelude;
use crate::limits::Meter;
use crate::memory::Charge;
use crate::value::{Shape, Value};

/// The functions that take a callback, written in Rhai so that they can pause like any other.
pub static PRELUDE: LazyLock<Program> = LazyLock::new(|| {
    let (source, lowered) = &*prelude::LOWERED;
    let functions = lowered.iter().cloned().map(Routine::in_prelude);
    Program::prelude(source.clone(), functions.collect())
});

/// One function, closure or top level, ready to run.
#[derive(Clone)]
pub struct Routine {
    code: Bytecode,
    /// What the name at each of its sites stands for.
    pub(super) links: Box<[Symbol]>,
    pub(super) specialised: Box<[Specialised]>,
}

impl Routine {
    pub(super) fn new(code: Bytecode, language: &Language, locals: &LocalFunctions) -> Self {
        Self::linked(code, Some(locals), |site| language.link_site(site))
    }

    /// Code of the prelude's, which sees nothing of the host's or the embedder's.
    pub(super) fn in_prelude(code: Bytecode) -> Self {
        Self::linked(code, None, |site| link_in_prelude(&site.name))
    }

    fn linked(
        code: Bytecode,
        locals: Option<&LocalFunctions>,
        link: impl Fn(&CallSite) -> Symbol,
    ) -> Self {
        let links: Box<[Symbol]> = code.sites.iter().map(link).collect();
        let specialised = Specialiser {
            code: &code,
            links: &links,
            locals,
        }
        .all();
        Self {
            code,
            links,
            specialised,
        }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.ops.capacity() * (size_of::<Op>() + size_of::<Specialised>() + 4)
            + (self.constants.capacity() + self.globals.capacity()) * size_of::<Value>()
            + self.places.capacity() * (size_of::<PlaceExpr>() + 96)
            + self.sites.capacity() * (size_of::<CallSite>() + size_of::<Symbol>())
    }
}

impl Deref for Routine {
    type Target = Bytecode;

    #[inline(always)]
    fn deref(&self) -> &Bytecode {
        &self.code
    }
}

/// The functions among those of a script that a call in function style can reach.
pub(super) fn local_functions<'a>(
    functions: impl IntoIterator<Item = &'a Bytecode>,
) -> LocalFunctions {
    let numbered = functions.into_iter().zip(0..);
    let named = numbered.filter(|(code, _)| !code.name.is_empty() && code.this_type.is_none());
    named
        .map(|(code, ordinal)| (key_of(code), ordinal))
        .collect()
}

/// A whole script. It depends on no world, so any number of them can run it.
pub struct Program {
    pub source: Arc<Source>,
    /// The top level, then the named functions in source order, then the closures as they are met.
    pub functions: Vec<Routine>,
    /// The prelude is left out of backtraces, and does not see a script's functions.
    pub is_prelude: bool,
    charge: Charge,
}

impl Program {
    pub fn new(source: Arc<Source>, functions: Vec<Routine>) -> Self {
        let charge = Charge::new(functions.iter().map(Routine::bytes).sum());
        Self {
            source,
            functions,
            is_prelude: false,
            charge,
        }
    }

    /// Functions of ours, in which no error has a place.
    pub fn prelude(source: Arc<Source>, functions: Vec<Routine>) -> Self {
        Self {
            is_prelude: true,
            ..Self::new(source, functions)
        }
    }

    /// Parses, lowers and links a script. `name` is what errors call it.
    pub fn compile(
        language: &Language,
        name: &str,
        text: &str,
        meter: &mut Meter,
    ) -> Result<Arc<Self>> {
        let source = parse::source(name, text)?;
        let lowered = parse::with_tree(language.natives.engine(), &source, meter, lower::lower)?;
        let locals = local_functions(&lowered);
        let functions = lowered
            .into_iter()
            .map(|code| Routine::new(code, language, &locals));
        Ok(Arc::new(Self::new(source, functions.collect())))
    }

    /// Like [`Self::compile`], for a script of the library's that calls the host. As with the prelude,
    /// an error in it is shown at the user's call.
    pub fn compile_as_ours(
        language: &Language,
        text: &str,
        meter: &mut Meter,
    ) -> Result<Arc<Self>> {
        let mut program = Self::compile(language, "<library>", text, meter)?;
        if let Some(program) = Arc::get_mut(&mut program) {
            program.is_prelude = true;
        }
        Ok(program)
    }

    /// Its bytecode as text.
    pub fn disassemble(&self) -> String {
        let functions = self.functions.iter().enumerate();
        let listings = functions.map(|(ordinal, code)| Disassembly { ordinal, code }.to_string());
        Vec::from_iter(listings).join("\n")
    }

    /// The memory that the program holds, with its source and its literals.
    pub fn bytes(&self) -> usize {
        let literals = self.functions.iter().flat_map(|code| &code.constants);
        let literals: usize = literals.filter_map(Shape::of).map(Shape::bytes).sum();
        self.charge.bytes() + self.source.text().len() + literals
    }

    /// Where the instruction `pc` of a function came from.
    pub fn locate(&self, ordinal: u32, pc: usize) -> Option<Location> {
        let code = self
            .functions
            .get(ordinal as usize)
            .filter(|_| !self.is_prelude)?;
        let (line, column) = *code.positions.get(pc)?;
        let function = if ordinal > 0 && code.name.is_empty() {
            "a closure"
        } else {
            &code.name
        };
        Some(Location {
            source: self.source.clone(),
            line: usize::from(line.max(1)),
            column: usize::from(column.max(1)),
            // Each frame that an error passes makes a copy.
            function: function[..function.floor_char_boundary(200)].into(),
            within: None,
        })
    }
}
