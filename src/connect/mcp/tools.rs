//! A server's tools as capabilities, and their results as data.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents, Tool};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::connection::Client;
use crate::connect::{bad_argument, names, schema, tool_failed};
use crate::{Call, Capability, Data, Declaration, Result};

/// The most characters of a tool's description.
const MAX_DESCRIPTION: usize = 2000;

pub async fn load(client: Arc<Client>) -> Result<Vec<Capability>> {
    let mut tools = BTreeMap::<String, Tool>::new();
    for tool in client.list_tools().await? {
        let name = names::spell_function(&tool.name);
        if let Some(other) = tools.get(&name) {
            return Err(bad_argument(format!(
                "the tools {:?} and {:?} would both be named `{}::{name}`",
                other.name, tool.name, client.name
            )));
        }
        tools.insert(name, tool);
    }
    let approved = Vec::from_iter(
        client
            .server
            .approve
            .iter()
            .map(|name| names::spell_function(name)),
    );
    if let Some(unknown) = approved.iter().find(|name| !tools.contains_key(*name)) {
        let message = format!(
            "`approve` names `{unknown}`, and the MCP server `{}` has no such tool",
            client.name
        );
        let known = Vec::from_iter(tools.keys().map(String::as_str)).join(", ");
        return Err(bad_argument(message).with_hint(format!("its tools are {known}")));
    }
    let mut capabilities = Vec::new();
    for (name, tool) in &tools {
        let mut declaration = declare(&format!("{}::{name}", client.name), tool);
        declaration.cost = client.server.cost.clone();
        declaration.needs_approval = approved.contains(name);
        let remote = Arc::new(RemoteTool {
            client: client.clone(),
            name: format!("`{}`", declaration.name()),
            own_name: tool.name.to_string(),
        });
        let checker = remote.clone();
        let schema = Value::Object((*tool.input_schema).clone());
        let check = move |args: &[Data]| checker.check(args, &schema);
        let serve = move |call, _: IgnoredAny| remote.clone().serve(call);
        capabilities.push(Capability::asynchronous(declaration, serve).checking(check));
    }
    Ok(capabilities)
}

fn declare(name: &str, tool: &Tool) -> Declaration {
    let description = [tool.description.as_deref(), tool.title.as_deref()]
        .into_iter()
        .flatten()
        .find(|text| !text.trim().is_empty());
    let mut doc = names::one_line(description.unwrap_or("A tool"), MAX_DESCRIPTION);
    if doc.ends_with(char::is_alphanumeric) {
        doc.push('.');
    }
    let mut declaration = Declaration::new(&format!("{name}(parameters?)"), &doc);
    schema::declare_fields(
        &mut declaration,
        &Value::Object((*tool.input_schema).clone()),
    );
    if let Some(hints) = &tool.annotations {
        declaration.is_idempotent =
            [hints.read_only_hint, hints.idempotent_hint].contains(&Some(true));
    }
    declaration
}

struct RemoteTool {
    client: Arc<Client>,
    /// As messages write it.
    name: String,
    /// As the server knows it.
    own_name: String,
}

impl RemoteTool {
    async fn serve(self: Arc<Self>, call: Call) -> Result<Data> {
        let request = self.request(call.args()).inspect_err(|_| {
            // Nothing ran, so nothing is owed.
            for resource in self.client.server.cost.keys() {
                call.report_cost(resource, 0);
            }
        })?;
        let result = self.client.call_tool(request).await?;
        if result.is_error == Some(true) {
            return Err(self.failure(&result));
        }
        self.read_result(&call, result)
            .map_err(crate::Error::with_lost_result)
    }

    fn read_result(&self, call: &Call, result: CallToolResult) -> Result<Data> {
        // A server that reads files could be sent to find the key.
        let key = &self.client.key;
        if let Some(structured) = result.structured_content.filter(|value| !value.is_null()) {
            return call.read_json(key.hide(&structured.to_string()).as_bytes());
        }
        let texts: Option<Vec<&str>> = result.content.iter().map(text_of).collect();
        match texts {
            Some(texts) => Ok(key.hide(&texts.join("\n")).into()),
            // Text alone would lose an image or a link, so the blocks are given as they came.
            None => Data::from_serde(&result.content),
        }
    }

    /// Does the server's own check ahead of it. A schema that we cannot read is left to the server.
    fn check(&self, args: &[Data], schema: &Value) -> Result<()> {
        let arguments = Value::Object(self.request(args)?.arguments.unwrap_or_default());
        let Ok(schema) = schema::Schema::new(schema) else {
            return Ok(());
        };
        schema
            .check(&arguments)
            .map_err(|why| bad_argument(format!("the arguments of {} are wrong: {why}", self.name)))
    }

    fn request(&self, args: &[Data]) -> Result<CallToolRequestParams> {
        let given = args.first().cloned().unwrap_or_default();
        let arguments = match given.to()? {
            Value::Object(arguments) => arguments,
            Value::Null => Default::default(),
            _ => {
                let message = format!("{} takes one map, not {}", self.name, given.type_name());
                let hint = format!(
                    "`help({:?})` shows its parameters",
                    self.name.trim_matches('`')
                );
                return Err(bad_argument(message).with_hint(hint));
            }
        };
        Ok(CallToolRequestParams::new(self.own_name.clone()).with_arguments(arguments))
    }

    fn failure(&self, result: &CallToolResult) -> crate::Error {
        let mut said = Vec::from_iter(result.content.iter().filter_map(text_of)).join("\n");
        if let Some(structured) = result
            .structured_content
            .as_ref()
            .filter(|_| said.is_empty())
        {
            said = structured.to_string();
        }
        let said = self.client.without_secrets(&said);
        tool_failed(format!("{} failed: {said}", self.name)).with_field("text", said)
    }
}

fn text_of(block: &ContentBlock) -> Option<&str> {
    match block {
        ContentBlock::Text(block) => Some(&block.text),
        ContentBlock::Resource(block) => match &block.resource {
            ResourceContents::TextResourceContents { text, .. } => Some(text),
            _ => None,
        },
        _ => None,
    }
}
