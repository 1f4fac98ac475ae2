//! Bounds the work that Rhai's parser does between two tokens, where it cannot be stopped.
//!
//! At the end of a closure the parser looks up each variable that it captures among all the others,
//! and again for each closure around it. So this follows the tokens, and estimates that work.

use foldhash::HashSet;
use rhai::Token;

use super::code::hash_name;

/// The most comparisons of names that the open closures may need: about a tenth of a second.
const MAX_WORK: usize = 1 << 26;

#[derive(Default)]
pub struct Captures {
    brackets: usize,
    /// How many brackets lie around each closure that has not ended.
    open: Vec<usize>,
    /// The variables that the outermost of them mentions.
    names: HashSet<u64>,
    /// The last token, if it may be a variable.
    name: Option<u64>,
    follows_value: bool,
    follows_dot: bool,
    in_parameters: bool,
}

impl Captures {
    /// Takes the next token, and tells whether the parser may go on.
    pub fn allow(&mut self, token: &Token) -> bool {
        use Token::*;
        let was_in_parameters = self.in_parameters;
        self.in_parameters &= matches!(token, Identifier(_) | Comma);
        if let Some(name) = self
            .name
            .take()
            .filter(|_| !matches!(token, Colon | LeftParen | Unit))
        {
            self.names.insert(name);
        }
        match token {
            Pipe if was_in_parameters => {}
            Pipe | Or if !self.follows_value => {
                self.open.push(self.brackets);
                self.in_parameters = *token == Pipe;
            }
            Identifier(name) if !self.open.is_empty() && !self.follows_dot => {
                self.name = Some(hash_name(name))
            }
            LeftBrace | LeftParen | LeftBracket | QuestionBracket | MapStart => self.brackets += 1,
            RightBrace | RightParen | RightBracket => {
                self.end_closures();
                self.brackets = self.brackets.saturating_sub(1);
            }
            Comma | SemiColon if !self.in_parameters => self.end_closures(),
            _ => {}
        }
        self.follows_dot = matches!(token, Period | Elvis);
        self.follows_value = matches!(
            token,
            Identifier(_)
                | IntegerConstant(_)
                | FloatConstant(_)
                | StringConstant(_)
                | CharConstant(_)
                | True
                | False
                | Unit
                | RightParen
                | RightBracket
        );
        self.open
            .len()
            .saturating_mul(self.names.len().saturating_pow(2))
            <= MAX_WORK
    }

    fn end_closures(&mut self) {
        while self
            .open
            .pop_if(|brackets| *brackets >= self.brackets)
            .is_some()
        {}
        if self.open.is_empty() && !self.names.is_empty() {
            self.names = HashSet::default();
        }
    }
}
