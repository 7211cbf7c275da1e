//! `apply_patch`: adds, changes, moves and deletes several files, once all of it is known to fit.

use std::io;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use super::change::{self, Draft};
use super::jail::{At, Jail, LastLink, Place};
use super::patch::{self, Action, Section};
use super::{FileTool, Viewer};
use crate::tools::{Effect, Group, ToolError, ToolResult, ToolSpec};

const MOST_FILES: usize = 100;

const DESCRIPTION: &str = "\
Change several files at once. If any part does not fit, nothing changes. Format:
*** Begin Patch
*** Add File: path
+line
*** Update File: path
*** Move to: new path (optional)
@@ a line above the change (optional)
 context
-old
+new
*** Delete File: path
*** End Patch
Start each hunk with @@, and give enough context to match one place.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    #[serde(alias = "patch")]
    input: String,
}

pub(super) fn tool() -> FileTool {
    let parameters =
        json!({ "type": "object", "properties": { "input": { "type": "string" } }, "required": ["input"] });
    let spec = ToolSpec::new("apply_patch", Group::Fs, Effect::WritesFiles, DESCRIPTION, parameters);
    FileTool::new(spec, work)
}

fn work(jail: &Jail, _: &Viewer, Arguments { input }: Arguments) -> ToolResult {
    let sections = patch::parse(&input)?;
    if !(1..=MOST_FILES).contains(&sections.len()) {
        return Err(format!("A patch changes 1 to {MOST_FILES} files, and this has {}.", sections.len()).into());
    }
    let mut plan = Plan { jail, claimed: Vec::new(), steps: Vec::new() };
    let prepared = sections.iter().try_for_each(|section| plan.add(section)).and_then(|()| plan.check());
    prepared.map_err(|ToolError(why)| format!("{why} No file was changed."))?;

    let mut done = String::new();
    for (path, step) in plan.steps {
        let (verb, outcome) = match step {
            Step::Write(draft) => ("Wrote", draft.commit()),
            Step::Remove(place) => ("Removed", place.name().and_then(|name| place.folder().remove_file(name))),
        };
        outcome.at(path).map_err(|ToolError(why)| format!("{done}{why} The rest of the patch was not applied."))?;
        done += &format!("{verb} {path}\n");
    }
    Ok(done.trim_end().into())
}

struct Plan<'a> {
    jail: &'a Jail,
    claimed: Vec<PathBuf>,
    steps: Vec<(&'a str, Step)>,
}

enum Step {
    Write(Box<Draft>),
    Remove(Place),
}

impl<'a> Plan<'a> {
    fn add(&mut self, &Section { path, ref action }: &Section<'a>) -> Result<(), ToolError> {
        match action {
            Action::Add(content) => {
                let draft = Draft::new(self.claim_vacant(path)?, content.as_bytes(), None).at(path)?;
                self.steps.push((path, Step::Write(draft.into())));
            }
            Action::Delete => {
                let place = self.claim(path, LastLink::Keep)?;
                place.name().and_then(|name| place.folder().symlink_metadata(name)).at(path)?;
                self.steps.push((path, Step::Remove(place)));
            }
            Action::Update { move_to, hunks } => {
                let move_to = move_to.filter(|to| *to != path);
                let place = self.claim(path, if move_to.is_some() { LastLink::Keep } else { LastLink::Follow })?;
                let (content, metadata) = change::load(&place).at(path)?;
                let patched = patch::apply(&content, hunks, &self.jail.stop).at(path)?;
                let (name, target, left) = match move_to {
                    Some(to) => (to, self.claim_vacant(to)?, Some(place)),
                    None => (path, place, None),
                };
                self.steps.push((name, Step::Write(Draft::new(target, &patched, Some(&metadata)).at(name)?.into())));
                self.steps.extend(left.map(|place| (path, Step::Remove(place))));
            }
        }
        Ok(())
    }

    /// Every section is worked out from the files as they are now, so no two may touch the same one.
    fn claim(&mut self, path: &str, last: LastLink) -> Result<Place, ToolError> {
        let mut place = self.jail.find_writable(path, last)?;
        // Only the innermost is needed now, and many deep paths would use up the process's file descriptors.
        place.folders.drain(..place.folders.len() - 1);
        if self.claimed.iter().any(|other| other.starts_with(&place.path) || place.path.starts_with(other)) {
            return Err(format!("{path} is in the patch twice. Give each file one section.").into());
        }
        self.claimed.push(place.path.clone());
        Ok(place)
    }

    fn claim_vacant(&mut self, path: &str) -> Result<Place, ToolError> {
        let place = self.claim(path, LastLink::Follow)?;
        match change::existing(&place).at(path)? {
            Some(_) => Err(io::Error::other("it already exists. Update it, or choose another path")).at(path),
            None => Ok(place),
        }
    }

    fn check(&self) -> Result<(), ToolError> {
        self.steps.iter().try_for_each(|(path, step)| match step {
            Step::Write(draft) => draft.check(&self.jail.stop).at(path),
            Step::Remove(_) => self.jail.stop.check().at(path),
        })
    }
}
