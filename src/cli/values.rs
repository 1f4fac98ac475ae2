//! A value as a person wants to read it: laid out over lines, and not too many of them.

use crate::Data;

use crate::cli::views;

const WIDTH: usize = 100;
const MAX_LINES: usize = 40;
/// Text is meant to be read, and `help()` must fit.
const MAX_TEXT: usize = 16_000;

/// The lines of a value so far, and whether anything was left out.
#[derive(Default)]
struct Page {
    lines: Vec<String>,
    is_cut: bool,
}

pub fn show(value: &Data) -> String {
    let mut page = Page::default();
    match value.as_str() {
        Some(text) if text.contains('\n') => page.text(text),
        Some(_) => page.line("", value, MAX_TEXT, ""),
        None if value.type_name() == "Posterior" => page.text(&value.to_string()),
        None => page.value("", "", value, ""),
    }
    let lines = page.lines.iter().map(|line| views::plain(line));
    Vec::from_iter(
        lines.chain(
            page.is_cut
                .then(|| views::dim("cut short: `print` shows all of a value")),
        ),
    )
    .join("\n")
}

impl Page {
    fn text(&mut self, text: &str) {
        self.is_cut = text.len() > MAX_TEXT;
        self.lines.extend(
            text[..text.floor_char_boundary(MAX_TEXT)]
                .lines()
                .map(String::from),
        );
    }

    fn line(&mut self, start: &str, value: &Data, room: usize, end: &str) {
        let shown = value.preview(room);
        self.is_cut |= shown.len() > room;
        self.lines
            .push(format!("{start}{}{end}", shown.replace('\n', " ")));
    }

    fn value(&mut self, indent: &str, label: &str, value: &Data, end: &str) {
        let start = format!("{indent}{label}");
        let room = WIDTH.saturating_sub(indent.len() + label.len()).max(20);
        let is_long = value.preview(room).len() > room && self.lines.len() < MAX_LINES;
        let inner = format!("{indent}  ");
        match value.type_name() {
            "array" if is_long => {
                self.lines.push(format!("{start}["));
                self.items(&inner, value.items().map(|item| (String::new(), item)));
                self.lines.push(format!("{indent}]{end}"));
            }
            "map" if is_long => {
                self.lines.push(format!("{start}#{{"));
                let label = |key: &str| format!("{}: ", Data::from(key).preview(WIDTH / 2));
                self.items(
                    &inner,
                    value.entries().map(|(key, item)| (label(key), item)),
                );
                self.lines.push(format!("{indent}}}{end}"));
            }
            _ => self.line(&start, value, room, end),
        }
    }

    fn items(&mut self, indent: &str, mut items: impl Iterator<Item = (String, Data)>) {
        let mut shares_line = false;
        while let Some((label, item)) = items.next() {
            let is_small = label.is_empty() && !matches!(item.type_name(), "array" | "map");
            let text = format!(" {},", item.preview(WIDTH).replace('\n', " "));
            let is_full = self.lines.len() >= MAX_LINES;
            match self.lines.last_mut() {
                Some(line) if is_small && shares_line && line.len() + text.len() <= WIDTH => {
                    *line += &text
                }
                _ if is_full => {
                    self.is_cut = true;
                    return self
                        .lines
                        .push(format!("{indent}... {} more", 1 + items.count()));
                }
                _ => self.value(indent, &label, &item, ","),
            }
            shares_line = is_small;
        }
    }
}
