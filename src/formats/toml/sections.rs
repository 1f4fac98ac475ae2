//! The text of a TOML document, cut at its headers, and put together again after an edit.

use std::ops::Range;

use toml_edit::{Item, Table};

use crate::error::Result;
use crate::formats::lines::{line_start, next_line};
use crate::formats::output::MeteredText;
use crate::value::Text;

/// A header and its keys, or the keys before the first header.
struct Section {
    /// The blank lines before it. They stay in place when it moves.
    gap: Range<usize>,
    /// From the comments right above its header to those right below its last key.
    body: Range<usize>,
    /// The comments further down, which stay even if it goes.
    tail: Range<usize>,
    splices: Vec<(Range<usize>, Text)>,
}

/// A part of the edited document.
pub struct Block {
    /// The section in whose place it stands, after the earlier blocks that stand there.
    pub slot: usize,
    pub content: Content,
}

pub enum Content {
    Section(usize),
    New(Text),
}

pub struct Sections<'a> {
    text: &'a str,
    all: Vec<Section>,
}

/// The whole lines of a header, or of a key and its value.
struct Statement {
    lines: Range<usize>,
    is_header: bool,
}

impl<'a> Sections<'a> {
    /// Cuts `text`, whose last line has an end. The root is the first section.
    pub fn new(text: &'a str, root: &Table) -> Self {
        let mut statements = Vec::new();
        collect_statements(text, root, &mut statements);
        statements.sort_by_key(|statement| statement.lines.start);

        let is_blank = |line: &str| line.trim().is_empty();
        let mut all = Vec::new();
        let mut gap = 0..0;
        let mut end = 0;
        let mut close = |gap: Range<usize>, end: usize, next_gap: usize| {
            let lines = text[end..next_gap].split_inclusive('\n');
            let below: usize = lines.take_while(|line| !is_blank(line)).map(str::len).sum();
            // Keys that are added to an empty root go below all that opens the file.
            let body_end = if end == 0 { next_gap } else { end + below };
            all.push(Section {
                body: gap.end..body_end,
                tail: body_end..next_gap,
                gap,
                splices: Vec::new(),
            });
        };
        for Statement { lines, is_header } in statements {
            if is_header {
                let start = back_over(text, end..lines.start, |line| !is_blank(line));
                let next_gap = back_over(text, end..start, is_blank)..start;
                close(gap, end, next_gap.start);
                gap = next_gap;
            }
            end = lines.end;
        }
        close(gap, end, back_over(text, end..text.len(), is_blank));
        Self { text, all }
    }

    /// The section that holds the byte `at`.
    pub fn index_of(&self, at: usize) -> usize {
        self.all.partition_point(|section| section.body.start <= at) - 1
    }

    pub fn end_of_root(&self) -> usize {
        self.all[0].body.end
    }

    /// Replaces `span` of a section.
    pub fn splice(&mut self, section: usize, span: Range<usize>, text: Text) {
        self.all[section].splices.push((span, text));
    }

    /// Writes the document that `blocks` make up.
    pub fn write(
        mut self,
        mut blocks: Vec<Block>,
        newline: &str,
        out: &mut MeteredText,
    ) -> Result<()> {
        for section in &mut self.all {
            section
                .splices
                .sort_by_key(|(span, _)| (span.start, span.end));
        }
        blocks.sort_by_key(|block| block.slot);
        let mut blocks = blocks.iter().peekable();
        for (slot, section) in self.all.iter().enumerate() {
            let is_here = |block: &&Block| block.slot == slot;
            if let Some(block) = blocks.next_if(is_here) {
                // The gap that opened the file is no longer first, or the other way round.
                let gap = match (section.gap.start == 0, out.is_empty()) {
                    (true, false) => newline,
                    (false, true) => "",
                    _ => &self.text[section.gap.clone()],
                };
                out.push(gap)?;
                self.write_block(block, out)?;
            }
            out.push(&self.text[section.tail.clone()])?;
            while let Some(block) = blocks.next_if(is_here) {
                out.push(if out.is_empty() { "" } else { newline })?;
                self.write_block(block, out)?;
            }
        }
        let end = self.all.last().map_or(0, |last| last.tail.end);
        out.push(&self.text[end..])
    }

    fn write_block(&self, block: &Block, out: &mut MeteredText) -> Result<()> {
        let section = match &block.content {
            Content::New(text) => return out.push(text),
            Content::Section(index) => &self.all[*index],
        };
        let mut at = section.body.start;
        for (span, text) in &section.splices {
            out.push_all(&[&self.text[at..span.start], text])?;
            at = span.end;
        }
        out.push(&self.text[at..section.body.end])
    }
}

/// The whole lines over which `span` lies.
pub fn lines_of(text: &str, span: Option<Range<usize>>) -> Range<usize> {
    let span = span.unwrap_or_default();
    line_start(text, span.start)..next_line(text, span.end)
}

pub fn has_header(table: &Table) -> bool {
    !table.is_implicit() && !table.is_dotted()
}

fn collect_statements(text: &str, table: &Table, statements: &mut Vec<Statement>) {
    let collect_table = |table: &Table, statements: &mut Vec<Statement>| {
        if has_header(table) {
            statements.push(Statement {
                lines: lines_of(text, table.span()),
                is_header: true,
            });
        }
        collect_statements(text, table, statements);
    };
    for (_, item) in table.iter() {
        match item {
            Item::None => {}
            Item::Value(value) => statements.push(Statement {
                lines: lines_of(text, value.span()),
                is_header: false,
            }),
            Item::Table(table) => collect_table(table, statements),
            Item::ArrayOfTables(tables) => {
                for table in tables {
                    collect_table(table, statements);
                }
            }
        }
    }
}

/// Where the lines start with which `span` ends and for which `holds` does.
fn back_over(text: &str, span: Range<usize>, holds: impl Fn(&str) -> bool) -> usize {
    let lines = text[span.clone()].split_inclusive('\n').rev();
    let len: usize = lines.take_while(|line| holds(line)).map(str::len).sum();
    span.end - len
}
