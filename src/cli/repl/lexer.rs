//! Splits an entry, which may be unfinished or wrong, into what needs a colour or a closing mark.

#[derive(Clone, Copy, PartialEq)]
pub enum TokenKind {
    Word,
    Number,
    Text,
    Comment,
    Opening,
    Closing,
    Other,
}

pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    /// Whether it is a string or a comment that the next line would continue.
    pub is_open: bool,
}

pub fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Tokens that together are all of `rest`.
pub fn tokens(mut rest: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let until = |ends: fn(char) -> bool| Some(rest.find(ends).unwrap_or(rest.len()));
        let hashes = rest.len() - rest.trim_start_matches('#').len();
        let (kind, len) = match first {
            '/' if rest.starts_with("//") => (TokenKind::Comment, until(|c| c == '\n')),
            '/' if rest.starts_with("/*") => (TokenKind::Comment, comment(rest)),
            '"' | '\'' => (TokenKind::Text, quoted(rest, first)),
            '`' => (TokenKind::Text, backticked(rest)),
            '#' if rest[hashes..].starts_with('"') => {
                let end = format!("\"{}", &rest[..hashes]);
                (
                    TokenKind::Text,
                    rest[hashes + 1..].find(&end).map(|at| at + 2 * end.len()),
                )
            }
            '#' => (TokenKind::Other, Some(hashes)),
            '(' | '[' | '{' => (TokenKind::Opening, Some(1)),
            ')' | ']' | '}' => (TokenKind::Closing, Some(1)),
            '0'..='9' => (TokenKind::Number, until(|c| !is_in_word(c))),
            _ if is_in_word(first) => (TokenKind::Word, until(|c| !is_in_word(c))),
            _ => (TokenKind::Other, Some(first.len_utf8())),
        };
        let text;
        (text, rest) = rest.split_at(len.unwrap_or(rest.len()));
        Some(Token {
            kind,
            text,
            is_open: len.is_none(),
        })
    })
}

/// The last token that is neither a comment nor white space.
pub fn last_of_substance(text: &str) -> Option<&str> {
    let tokens = tokens(text)
        .filter(|token| token.kind != TokenKind::Comment && !token.text.trim().is_empty());
    tokens.last().map(|token| token.text)
}

/// Comments nest.
fn comment(text: &str) -> Option<usize> {
    let mut at = 2;
    let mut depth = 1;
    while depth > 0 {
        (at, depth) = match text.as_bytes().get(at..at + 2)? {
            b"/*" => (at + 2, depth + 1),
            b"*/" => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

/// A quote that is not closed ends with its line, unless a backslash continues that.
fn quoted(text: &str, quote: char) -> Option<usize> {
    let mut chars = text.char_indices().skip(1);
    loop {
        match chars.next()? {
            (_, '\\') => drop(chars.next()),
            (at, c) if c == quote || c == '\n' => return Some(at + 1),
            _ => {}
        }
    }
}

fn backticked(text: &str) -> Option<usize> {
    let mut braces = 0_usize;
    let mut quoted_until = 0;
    for (at, c) in text.char_indices().skip(1) {
        match c {
            _ if at < quoted_until => {}
            '"' | '\'' if braces > 0 => quoted_until = at + quoted(&text[at..], c)?,
            '`' if braces == 0 => return Some(at + 1),
            '{' if braces > 0 || (text[..at].ends_with('$') && !text[..at].ends_with("\\$")) => {
                braces += 1
            }
            '}' => braces = braces.saturating_sub(1),
            _ => {}
        }
    }
    None
}
