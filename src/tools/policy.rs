//! Which tools a turn may use. Every section of the configuration, and the turn itself, can only take tools away.

use super::{Effect, Group, ToolSpec, code_mode};
use crate::config::{Profile, ToolSettings};
use crate::records::ToolChoice;

pub struct Policy<'a> {
    /// From the agent's own section to the global one.
    pub layers: &'a [&'a ToolSettings],
    pub turn: &'a ToolChoice,
    pub sender_is_owner: bool,
}

impl Policy<'_> {
    pub fn permits(&self, tool: &ToolSpec) -> bool {
        let owner_only = self.layers.iter().filter(|_| !self.sender_is_owner).map(|layer| &layer.owner_only);
        let mut denials =
            self.layers.iter().map(|layer| &layer.deny).chain(owner_only).chain([&self.turn.deny]).flatten();
        if denials.any(|pattern| {
            matches(pattern, tool) || tool.effect == Effect::WritesFiles && matches_name(pattern, "write")
        }) {
            return false;
        }
        let profile = self.layers.iter().find_map(|layer| layer.profile).unwrap_or_default();
        let in_profile = match profile {
            Profile::Minimal => tool.name == "session_status",
            Profile::Coding => tool.group != Group::External,
            Profile::Full => true,
        };
        let mut allow_lists = self.layers.iter().map(|layer| &layer.allow).chain([&self.turn.allow]);
        let allowed = allow_lists.all(|list| list.is_empty() || list.iter().any(|pattern| matches(pattern, tool)));
        tool.group == Group::Meta || in_profile && allowed && (self.turn.core || tool.group == Group::External)
    }

    /// What `tools.sandbox.tools` says. With no `allow` there, only the tools that reach neither the network nor
    /// another session pass. A script never does, since it would run on the host.
    pub fn permits_in_sandbox(&self, tool: &ToolSpec) -> bool {
        let layers: Vec<_> = self.layers.iter().map(|layer| ToolSettings::from(&layer.sandbox.tools)).collect();
        let is_usual = !matches!(tool.group, Group::Web | Group::External) && tool.name != "sessions_spawn";
        (is_usual || layers.iter().any(|layer| !layer.allow.is_empty()))
            && tool.name != code_mode::NAME
            && Policy { layers: &Vec::from_iter(&layers), ..*self }.permits(tool)
    }
}

pub fn matches(pattern: &str, tool: &ToolSpec) -> bool {
    match pattern.trim().to_lowercase().strip_prefix("group:") {
        Some(group) => group.parse() == Ok(tool.group),
        None => matches_name(pattern, &tool.name),
    }
}

/// In any letter case, with `*` for any run of characters.
fn matches_name(pattern: &str, name: &str) -> bool {
    wildmatch::WildMatch::new_case_insensitive(pattern.trim()).matches(name)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn permitted(agent: Value, global: Value, turn: Value) -> String {
        let tools = [
            ("read", Group::Fs, Effect::Reads),
            ("write", Group::Fs, Effect::WritesFiles),
            ("edit", Group::Fs, Effect::WritesFiles),
            ("exec", Group::Runtime, Effect::Acts),
            ("session_status", Group::Sessions, Effect::Reads),
            ("db__query", Group::External, Effect::Acts),
        ];
        let policy = Policy {
            layers: &[&from_value(agent).unwrap(), &from_value(global).unwrap()],
            turn: &from_value(turn).unwrap(),
            sender_is_owner: false,
        };
        let permitted = tools
            .into_iter()
            .filter(|(name, group, effect)| policy.permits(&ToolSpec::new(name, *group, *effect, "", Value::Null)));
        permitted.map(|tool| tool.0).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn deny_wins_and_each_layer_only_narrows() {
        let cases = json!([
            [{}, {}, {}, "read write edit exec session_status db__query"],
            [{}, { "profile": "minimal" }, {}, "session_status"],
            [{ "profile": "coding" }, { "profile": "minimal" }, {}, "read write edit exec session_status"],
            [{ "allow": ["group:fs", "exec"] }, { "deny": ["EXEC"] }, {}, "read write edit"],
            [{ "allow": ["*"] }, { "allow": ["read", "db__*"] }, {}, "read db__query"],
            [{}, { "deny": ["write"] }, { "allow": ["edit", "read"] }, "read"],
            [{}, { "ownerOnly": ["group:runtime", "group:fs"] }, {}, "session_status db__query"],
            [{}, {}, { "core": false }, "db__query"],
            [{}, {}, { "deny": ["*"] }, ""],
        ]);
        for case in cases.as_array().unwrap() {
            assert_eq!(permitted(case[0].clone(), case[1].clone(), case[2].clone()), case[3], "{case}");
        }
    }
}
