//! Which of a turn's permitted tools the model is shown, and in what form.
//!
//! It depends only on the settings and the tools, so it is the same from turn to turn and prompt caches hit.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::schema::{self, Dialect};
use super::{Group, ToolSpec, TurnContext, code_mode, search};

const THRESHOLD_BYTES: usize = 16 << 10;
/// OpenAI's API refuses more.
const MOST_SHOWN: usize = 128;
const SENTENCE_BYTES: usize = 200;
const LEAN_TOOLS: [&str; 6] = ["read", "write", "edit", "grep", "glob", "exec"];

pub fn is_lean(turn: &TurnContext) -> bool {
    turn.setting(|tools| &tools.lean) == Some(&true)
}

/// The tools that a model is shown. Most turns only need to know that these are the same as before.
pub struct Shown<'a> {
    pub tools: Vec<&'a ToolSpec>,
    lean: bool,
    dialect: Dialect,
}

impl Shown<'_> {
    pub fn nothing() -> Self {
        Self { tools: Vec::new(), lean: false, dialect: Dialect::Basic }
    }

    /// Changes whenever the definitions do.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.lean, self.dialect).hash(&mut hasher);
        self.tools.iter().for_each(|tool| (&tool.name, &tool.description, &tool.parameters).hash(&mut hasher));
        hasher.finish()
    }

    pub fn definitions(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().map(|tool| {
            let is_trimmed = self.lean && tool.group != Group::Meta;
            let description = if is_trimmed { first_sentence(&tool.description) } else { &tool.description };
            ToolSpec::new(
                &tool.name,
                tool.group,
                tool.effect,
                description,
                schema::filter(&tool.parameters, self.dialect),
            )
        })
    }
}

pub fn shown<'a>(turn: &TurnContext, permitted: &[&'a ToolSpec]) -> Shown<'a> {
    let has = |name: &str| permitted.iter().any(|tool| tool.name == name);
    let (lean, scripted) = (is_lean(turn), has(code_mode::NAME));
    // A tool is left out only where the model has another way to it.
    let may_defer = turn.setting(|tools| &tools.tool_search.enabled) != Some(&false)
        && has(search::SEARCH)
        && has(search::DESCRIBE)
        && (scripted || has(search::CALL));
    let defers = may_defer && (lean || scripted || is_crowded(turn, permitted));
    let is_deferred = |tool: &ToolSpec| match tool.group {
        Group::Meta => false,
        group => defers && (group == Group::External || lean && !LEAN_TOOLS.contains(&tool.name.as_str())),
    };
    let any_deferred = permitted.iter().any(|tool| is_deferred(tool));
    let is_shown = |tool: &ToolSpec| match (tool.group, tool.name.as_str()) {
        (Group::Meta, code_mode::NAME) => permitted.iter().any(|tool| tool.group != Group::Meta),
        (Group::Meta, search::CALL) => any_deferred && !scripted,
        (Group::Meta, _) => any_deferred,
        _ => !is_deferred(tool),
    };
    let dialect = if lean { Dialect::Basic } else { Dialect::of(&turn.model) };
    Shown { tools: permitted.iter().copied().filter(|tool| is_shown(tool)).collect(), lean, dialect }
}

fn is_crowded(turn: &TurnContext, permitted: &[&ToolSpec]) -> bool {
    let threshold = turn.setting(|tools| &tools.tool_search.threshold_bytes).copied().unwrap_or(THRESHOLD_BYTES);
    let added = permitted.iter().filter(|tool| tool.group == Group::External);
    let mut sizes = added.map(|tool| tool.name.len() + tool.description.len() + tool.parameters.to_string().len());
    permitted.len() > MOST_SHOWN || sizes.try_fold(threshold, usize::checked_sub).is_none()
}

pub(super) fn first_sentence(text: &str) -> &str {
    let line = text.trim_start().lines().next().unwrap_or_default();
    let sentence = line.find(". ").map_or(line, |stop| &line[..=stop]);
    &sentence[..sentence.floor_char_boundary(SENTENCE_BYTES)]
}
