//! The white space between the tokens of JSON.

use crate::error::Result;
use crate::formats::lines::{indentation, newline_of};
use crate::formats::output::MeteredText;

#[derive(Clone, Copy)]
pub struct JsonLayout<'a> {
    /// What each level adds to the margin. Without it, all is on one line.
    pub indent: Option<&'a str>,
    pub newline: &'a str,
    pub colon: &'a str,
    /// What follows a comma within a line.
    pub space: &'a str,
}

impl<'a> JsonLayout<'a> {
    /// One item to a line, with the line ends of `like`.
    pub fn indented(indent: &'a str, like: &str) -> Self {
        Self {
            indent: Some(indent),
            newline: newline_of(like),
            colon: ": ",
            space: " ",
        }
    }

    /// The habits of a valid document.
    pub fn of(document: &'a str) -> Self {
        let body = document.trim();
        let indent = body.lines().skip(1).find(|line| !line.trim().is_empty());
        let indent = indent.map(indentation);
        let is_tight = |mark: &str| {
            let mut rest = tokens(body).skip_while(|token| *token != mark.as_bytes());
            rest.nth(1).map(|next| !next[0].is_ascii_whitespace())
        };
        let tight_colon = is_tight(":");
        let tight_comma = is_tight(",");
        let tight = indent.is_none();
        let tight_colon = tight_colon.or(tight_comma).unwrap_or(tight);
        let tight_comma = tight_comma.unwrap_or(tight_colon);
        Self {
            indent,
            newline: newline_of(document),
            colon: if tight_colon { ":" } else { ": " },
            space: if tight_comma { "" } else { " " },
        }
    }

    /// Writes valid `json` in this layout, on a line that starts with `margin`.
    pub fn write(self, json: &str, margin: &str, out: &mut MeteredText) -> Result<()> {
        let mut depth = 0;
        let mut just_opened = false;
        for token in tokens(json).filter(|token| !token[0].is_ascii_whitespace()) {
            out.meter.burn(1)?;
            let closes = matches!(token, b"]" | b"}");
            if closes {
                depth -= 1;
            }
            // An empty array or object stays on its line.
            if closes != just_opened {
                self.break_line(margin, depth, out)?;
            }
            just_opened = matches!(token, b"[" | b"{");
            if just_opened {
                depth += 1;
            }
            match token {
                b":" => out.push(self.colon)?,
                b"," if self.indent.is_none() => out.push_all(&[",", self.space])?,
                b"," => {
                    out.push(",")?;
                    self.break_line(margin, depth, out)?;
                }
                _ => out.push_bytes(token)?,
            }
        }
        Ok(())
    }

    fn break_line(self, margin: &str, depth: usize, out: &mut MeteredText) -> Result<()> {
        if let Some(indent) = self.indent {
            out.push_all(&[self.newline, margin])?;
            for _ in 0..depth {
                out.push(indent)?;
            }
        }
        Ok(())
    }
}

/// The tokens of valid JSON. Each byte of white space is one.
fn tokens(json: &str) -> impl Iterator<Item = &[u8]> {
    let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let mut rest = json.as_bytes();
    std::iter::from_fn(move || {
        let len = match rest.first()? {
            b'"' => string_len(rest),
            _ => rest.iter().take_while(is_in_word).count().max(1),
        };
        rest.split_off(..len)
    })
}

/// The length of the string with which `json` starts, quotes included.
pub fn string_len(json: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    json.len()
}

/// The length of the value with which valid `json` starts.
pub fn value_len(json: &str) -> usize {
    let mut depth = 0;
    let mut len = 0;
    for token in tokens(json) {
        len += token.len();
        match token {
            b"[" | b"{" => depth += 1,
            b"]" | b"}" => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    len
}
