//! Keeping the model's key, and a server's tokens, from everyone else.

use std::borrow::Cow;
use std::process::Command;

use super::Environment;

/// What stands in the place of a secret.
const HIDDEN: &str = "[hidden]";
/// A shorter text is a stand-in such as `none` or `ollama`, and hiding it would garble results.
const MIN_LENGTH: usize = 8;
/// A shorter key may be part of an innocent variable, as `lm-studio` is of some `PATH`s.
const MIN_UNMISTAKABLE_LENGTH: usize = 16;

/// The key of the model.
#[derive(Clone, Default)]
pub struct ApiKey {
    pub variable: Option<String>,
    /// The variable's value, unless that is absent or blank.
    pub value: Option<String>,
    /// The environment that has the variable, and that commands inherit without it.
    pub environment: Environment,
}

impl ApiKey {
    pub fn from_variable(variable: Option<&str>, environment: &Environment) -> Self {
        let value = variable.and_then(|variable| environment.variable(variable));
        let value = value.map(|value| value.trim().to_owned());
        Self {
            variable: variable.map(String::from),
            value: value.filter(|value| !value.is_empty()),
            environment: environment.clone(),
        }
    }

    /// Whether the value of an environment variable gives the key away.
    fn is_in(&self, value: &str) -> bool {
        match self.value.as_deref() {
            Some(key) if key.len() >= MIN_UNMISTAKABLE_LENGTH => value.contains(key),
            Some(key) if key.len() >= MIN_LENGTH => {
                value.split_whitespace().any(|word| word == key)
            }
            _ => false,
        }
    }

    /// `message` without the key, however short that is.
    pub fn hide_in_message(&self, message: &str) -> String {
        match &self.value {
            Some(key) => message.replace(key, HIDDEN),
            None => message.into(),
        }
    }

    /// `bytes` without the key, if they are text that holds it.
    pub fn hide_in_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match (std::str::from_utf8(bytes), &self.value) {
            (Ok(text), Some(key)) if text.contains(key) => self.hide(text).into_bytes().into(),
            _ => bytes.into(),
        }
    }

    pub fn hide(&self, text: &str) -> String {
        hide(text, self.value.as_deref())
    }

    /// Takes the key out of the environment of `command`, under any name.
    pub fn withhold_from(&self, command: &mut Command) {
        let Some(variable) = &self.variable else {
            return;
        };
        command.env_remove(variable);
        for (name, value) in self.environment.variables() {
            if self.is_in(&value.to_string_lossy()) {
                command.env_remove(name);
            }
        }
    }

    /// Replaces each `${NAME}` or `${NAME:-default}` in a setting from the environment.
    pub fn expand(&self, setting: &str) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = setting;
        while let Some((before, after)) = rest.split_once("${")
            && let Some((reference, after)) = after.split_once('}')
        {
            let (name, default) = match reference.split_once(":-") {
                Some((name, default)) => (name, Some(default.to_owned())),
                None => (reference, None),
            };
            let value = self
                .environment
                .variable(name)
                .filter(|value| !value.is_empty());
            let Some(value) = value.or(default) else {
                return Err(format!("the environment variable {name} is not set"));
            };
            if self.variable.as_deref() == Some(name) || self.is_in(&value) {
                return Err(format!(
                    "{name} holds the model's key, which only the model gets"
                ));
            }
            expanded += before;
            expanded += &value;
            rest = after;
        }
        Ok(expanded + rest)
    }
}

/// `text` without any of `secrets`.
pub fn hide<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let mut text = text.to_owned();
    for secret in secrets {
        if secret.len() >= MIN_LENGTH {
            text = text.replace(secret, HIDDEN);
        }
    }
    text
}
