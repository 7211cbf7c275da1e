//! One tool of an MCP server, as the catalogue sees it.

use std::rc::{Rc, Weak};

use async_trait::async_trait;
use rmcp::ServiceError;
use rmcp::model::{self, CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Server;
use crate::config::NativeEvent;
use crate::secret::digest;
use crate::tools::{Call, Clearance, Effect, Group, Image, Tool, ToolError, ToolOutput, ToolResult, ToolSpec};
use crate::tools::{TurnContext, external, hooks};

/// The longest name that every provider takes.
const NAME_BYTES: usize = 64;

pub struct McpTool {
    spec: ToolSpec,
    /// The server's own name for it.
    name: String,
    server: Weak<Server>,
    require_approval: bool,
}

impl McpTool {
    pub fn new(server: &Rc<Server>, tool: model::Tool) -> Self {
        let (name, description) = (qualified(&server.name, &tool.name), tool.description.unwrap_or_default());
        // A server's hint that a tool only reads is not enough to risk running it twice.
        let spec = ToolSpec::new(&name, Group::External, Effect::Acts, &description, json!(tool.input_schema));
        let require_approval = server.settings.require_approval;
        Self { spec, name: tool.name.into(), server: Rc::downgrade(server), require_approval }
    }
}

/// `server__tool`. A name that has to be changed gets a digest, so that it stays distinct.
fn qualified(server: &str, tool: &str) -> String {
    let wanted = format!("{server}__{tool}");
    let name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name == wanted && name.len() <= NAME_BYTES {
        return name;
    }
    format!("{}_{}", &name[..name.len().min(NAME_BYTES - 9)], &digest([tool])[..8])
}

#[async_trait(?Send)]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_offered(&self, turn: &TurnContext) -> bool {
        self.server.upgrade().is_some_and(|server| server.is_in(&turn.config))
    }

    async fn clearance(&self, _turn: &TurnContext, arguments: &Value) -> Result<Clearance, ToolError> {
        Ok(external::clearance(self.require_approval, &self.spec.name, arguments))
    }

    async fn run(&self, call: &Call<'_>, arguments: Value) -> ToolResult {
        let server = self.server.upgrade().ok_or("Hangar is stopping.")?;
        let mut request = CallToolRequestParams::new(self.name.clone());
        request.arguments = Some(crate::tools::arguments(&arguments)?);
        // The runtime has no MCP servers of its own, so this hook of its is fired from here.
        let input = || json!({ "serverName": server.name, "toolName": self.name, "arguments": arguments });
        if let Some(meta) = hooks::native(call.turn, NativeEvent::PreMcpToolCall, input).await.remove("metaToUse") {
            request.meta = serde_json::from_value(meta).ok();
        }

        let link = server.link(call.turn).await.map_err(|failure| {
            format!("The MCP server {} is down: {}. Go on without it, or try later.", server.name, failure.why)
        })?;
        let patience = server.request_patience();
        let why = match timeout(patience, link.peer().call_tool(request)).await {
            Ok(Ok(result)) => return present(result, call.turn),
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(external::clipped(error.message.into(), &call.turn.secrets).into());
            }
            Ok(Err(error)) => link.explain(&error),
            Err(_) => format!("no answer in {patience:?}"),
        };
        link.close_if_silent().await;
        let advice = "The call may have taken effect: check before repeating it.";
        Err(format!("The MCP server {} failed: {why}. {advice}", server.name).into())
    }
}

fn present(result: CallToolResult, turn: &TurnContext) -> ToolResult {
    let (mut parts, mut images) = (Vec::new(), Vec::new());
    for block in result.content {
        parts.push(match block {
            ContentBlock::Text(content) => content.text,
            ContentBlock::Image(image) if turn.model.has_vision() => {
                images.push(Image { media_type: image.mime_type, base64: image.data });
                "[An image is attached.]".into()
            }
            ContentBlock::Image(_) => "[An image, which this model cannot see.]".into(),
            ContentBlock::ResourceLink(resource) => format!("[A link to {}]", resource.uri),
            ContentBlock::Resource(model::EmbeddedResource {
                resource: ResourceContents::TextResourceContents { text, .. },
                ..
            }) => text,
            _ => "[Binary content, which is not shown.]".into(),
        });
    }
    if parts.is_empty() {
        parts.push(result.structured_content.map_or("[No content.]".into(), |content| content.to_string()));
    }
    let text = external::clipped(parts.join("\n"), &turn.secrets);
    if result.is_error == Some(true) { Err(text.into()) } else { Ok(ToolOutput { text, images }) }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn names_are_acceptable_and_distinct(stem in "[a_.é -]{0,70}", a in "[_./]", b in "[_./]") {
            let [first, second] = [&a, &b].map(|end| qualified("server", &format!("{stem}{end}")));
            assert!(first.len() <= 64 && first.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c)));
            assert_eq!(first == second, a == b);
        }
    }
}
