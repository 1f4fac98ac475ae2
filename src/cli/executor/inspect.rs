//! What the REPL and the MCP server ask about a world.

use crate::{Data, Result, World};

use super::Executor;
use crate::cli::command::Inspection;
use crate::cli::repl::is_in_word;
use crate::cli::report::CommandReport;
use crate::cli::settings::FrontEnd;
use crate::cli::views;

const PRIMER: &str = crate::Host::PRIMER;
/// The most names of one kind in an overview.
const MAX_LISTED: usize = 100;
/// The most fields of a map that are offered as completions.
const MAX_FIELDS: usize = 1000;

impl Executor<'_> {
    pub(super) fn inspect(&self, inspection: &Inspection) -> Result<CommandReport> {
        let world = &self.world;
        let names = match inspection {
            Inspection::Help(topic) if self.front_end() == FrontEnd::Mcp => {
                return Ok(Ok(self.describe(topic.as_deref())?.into()).into());
            }
            Inspection::Help(topic) => {
                return world.help(topic.as_deref()).map(CommandReport::of_text);
            }
            Inspection::Variables => return variables(world).map(CommandReport::of_text),
            Inspection::Definitions => [world.variables()?, world.functions()?].concat(),
            Inspection::Completions(before) => completions(world, before)?,
            Inspection::WorldNames => world.worlds().iter().filter_map(World::name).collect(),
            Inspection::Lineage if world.is_open() => {
                let parent = world.parent().and_then(|parent| parent.name());
                world.name().into_iter().chain(parent).collect()
            }
            Inspection::Lineage => Vec::new(),
        };
        Ok(CommandReport {
            names,
            ..Ok(Data::UNIT).into()
        })
    }

    fn describe(&self, topic: Option<&str>) -> Result<String> {
        let world = &self.world;
        match topic.map(str::trim) {
            None | Some("") => {}
            Some("rhai" | "Rhai" | "primer") => return Ok(PRIMER.into()),
            topic => return world.help(topic),
        }
        let constants = self.settings().common.data.iter();
        let constants = constants.map(|(name, _)| name.clone());
        let wallet = world.balance()?.into_iter();
        let wallet = wallet.map(|(resource, amount)| format!("{amount} {resource}"));
        let lists = [
            ("Constants from files", constants.collect()),
            ("Variables", world.variables()?),
            ("Functions", world.functions()?),
            ("Budget", wallet.collect()),
        ];
        let overview = world.overview()?;
        let mut text = format!(
            "{PRIMER}\n## What scripts may call here\n\n`describe` with a name or a word explains any of these.\n\n{overview}\n\n"
        );
        text += &format!("## The top world, {}\n", world.name().unwrap_or_default());
        for (heading, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
            let listed = names[..names.len().min(MAX_LISTED)].join(", ");
            text += &format!("\n{heading}: {listed}");
            if names.len() > MAX_LISTED {
                text += ", and more";
            }
        }
        Ok(text)
    }
}

impl CommandReport {
    /// Lines that a script may have had a say in.
    pub fn of_text(text: String) -> Self {
        let shown = Vec::from_iter(text.lines().map(views::plain)).join("\n");
        Self::new(text.into(), shown)
    }
}

fn variables(world: &World) -> Result<String> {
    let mut lines = Vec::new();
    for name in world.variables()? {
        let value = match world.get(&name) {
            Ok(value) => value.unwrap_or_default().preview(80).replace('\n', " "),
            Err(_) => "(too large to show)".into(),
        };
        lines.push(format!("{name} = {value}"));
    }
    for signature in world.functions()? {
        lines.push(format!("fn {signature}"));
    }
    if lines.is_empty() {
        return Ok("no variables or functions".into());
    }
    Ok(lines.join("\n"))
}

/// The names of `world` that could follow `before`.
fn completions(world: &World, before: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for signature in world.functions()? {
        names.extend(signature.split('(').next().map(String::from));
    }
    let declarations = world.declarations()?;
    let Some(receiver) = before.strip_suffix('.') else {
        let plain = declarations.iter().filter(|it| it.receiver().is_none());
        names.extend(plain.map(|declared| declared.name().into()));
        names.extend(world.variables()?);
        return Ok(names);
    };
    for method in declarations.iter().filter(|it| it.receiver().is_some()) {
        names.extend(method.name().rsplit('.').next().map(String::from));
    }
    let variable = receiver.rsplit(|c| !is_in_word(c)).next();
    if let Ok(Some(value)) = world.get(variable.unwrap_or_default()) {
        let keys = value.entries().map(|(key, _)| key);
        let fields = keys.filter(|key| key.chars().all(is_in_word));
        names.extend(fields.take(MAX_FIELDS).map(String::from));
    }
    Ok(names)
}
