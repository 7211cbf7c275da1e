//! What loading does for MCP servers, HTTP tools and hooks together: checks, paths and credentials.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::load::invalid;
use super::{Config, Endpoint, Hook, HookEvent, McpServer};
use crate::error::Result;
use crate::secret::Secret;

/// OpenClaw's top-level `hooks` is skipped, and a guard written there would silently guard nothing.
pub(super) fn refuse_misplaced_hooks(sections: &Map<String, Value>) -> Result<()> {
    let mut names = sections.get("hooks").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    match names.find(|name| HookEvent::deserialize(Value::from(name.as_str())).is_ok()) {
        Some(name) => Err(invalid(&format!("hooks.{name}"), "hooks belong in `agents.defaults.hooks`")),
        None => Ok(()),
    }
}

impl Config {
    pub(super) fn check_extensions(&self) -> Result<()> {
        let servers = self.mcp.servers.iter().map(|(name, server)| (format!("mcp.servers.{name}"), server.check(name)));
        let tools = self.http_tools.iter().map(|(name, tool)| (format!("httpTools.{name}"), tool.check(name)));
        let hooks = self.hooks().map(|(key, hook)| (key, hook.check()));
        servers.chain(tools).chain(hooks).try_for_each(|(key, outcome)| outcome.map_err(|why| invalid(&key, &why)))
    }

    pub(super) fn extension_paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let agents = self.agents.entries.values_mut().chain([&mut self.agents.defaults]);
        let hooks = agents.flat_map(|agent| agent.hooks.values_mut().chain(agent.hooks_config.values_mut())).flatten();
        hooks.flat_map(Hook::paths).chain(self.mcp.servers.values_mut().flat_map(McpServer::paths))
    }

    /// Every header and variable that is given to one of them.
    pub(super) fn extension_values(&self) -> impl Iterator<Item = &Secret> {
        let servers = self.mcp.servers.values().flat_map(McpServer::endpoint);
        let tools = self.http_tools.values().map(|tool| Endpoint::Remote(tool.remote()));
        servers.chain(tools).chain(self.hooks().flat_map(|(_, hook)| hook.endpoint())).flat_map(Endpoint::values)
    }

    pub(super) fn signing_secrets(&self) -> impl Iterator<Item = &Secret> {
        self.hooks().flat_map(|(_, hook)| &hook.secret)
    }

    /// Every agent's hooks, each with its key.
    fn hooks(&self) -> impl Iterator<Item = (String, &Hook)> {
        let entries = self.agents.entries.iter().map(|(id, agent)| (format!("entries.{id}"), agent));
        entries.chain([("defaults".to_owned(), &self.agents.defaults)]).flat_map(|(place, agent)| {
            agent.all_hooks().map(move |(key, hook)| (format!("agents.{place}.{key}"), hook))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_refused_at_the_start() {
        let cases = [
            ("{hooks: {before_tool_call: []}}", "belong in `agents.defaults.hooks`"),
            ("{agents: {defaults: {hooks: {before_tool: []}}}}", "expected one of `before_prompt_build`"),
            ("{agents: {defaults: {hooks: {agent_end: [{url: 'https://a.test'}]}}}}", "needs a `secret`"),
            ("{agents: {defaults: {hooks: {agent_end: [{url: 'https://a.test', secret: 'x'}]}}}}", "16 bytes"),
            ("{mcp: {servers: {a: {}}}}", "`mcp.servers.a`: expected either `command` or `url`"),
            ("{mcp: {servers: {a__b: {command: 'x'}}}}", "single `_`"),
            ("{mcp: {servers: {a: {url: 'http://a.test'}}}}", "needs `allowPrivateNetwork: true`"),
            ("{httpTools: {a: {description: '', url: 'https://a.test/{id}'}}}", "one of `parameters.properties`"),
            ("{httpTools: {a: {description: '', url: 'https://a.test/?q={id}'}}}", "whole path segment"),
        ];
        for (text, words) in cases {
            let detail = Config::parse(text, &|_| None).unwrap_err().detail;
            assert!(detail.contains(words), "{detail}");
        }
    }
}
