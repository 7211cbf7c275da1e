//! Reads the configuration file: JSON5, `${NAME}` from the environment, and errors that give the key's path.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::Config;
use crate::error::{Code, OrProblem, Problem, Result};
use crate::files;
use crate::secret::Secret;

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Config {
    /// Reads the named file, or else `hangar.json5` in the platform's configuration folder if it is there.
    pub fn load(path: Option<PathBuf>) -> Result<Self> {
        let usual = directories::ProjectDirs::from("", "", "hangar").map(|dirs| dirs.config_dir().join("hangar.json5"));
        let mut config = match path.or(usual.filter(|path| path.exists())) {
            Some(path) => Self::read(&path)?,
            None => Self::default(),
        };
        if let Some(path) = std::env::var_os("HANGAR_RUNTIME_PATH").filter(|path| !path.is_empty()) {
            config.runtime.path.get_or_insert(path.into());
        }
        Ok(config)
    }

    fn read(path: &Path) -> Result<Self> {
        let doing = format!("cannot read {}", path.display());
        let text = files::read_text(path).or_problem(Code::ConfigInvalid, &doing)?;
        let source = std::path::absolute(path).or_problem(Code::ConfigInvalid, &doing)?;
        let in_file =
            |problem: Problem| Problem { detail: format!("{}: {}", path.display(), problem.detail), ..problem };
        let mut config = Self::parse(&text, &|name| std::env::var(name).ok()).map_err(in_file)?;
        config.anchor_paths(source.parent().unwrap_or(&source));
        config.source = Some(source);
        Ok(config)
    }

    pub fn parse(text: &str, environment: Environment) -> Result<Self> {
        let tree = super::strict::check(text).and_then(|()| json5::from_str::<Value>(text));
        let mut tree = tree.map_err(|error| match error.code() {
            // Not taken for the defaults: a save that failed leaves the same, and the defaults may be laxer.
            _ if text.trim().is_empty() => Code::ConfigInvalid.because("the file is empty; `{}` keeps every default"),
            Some(_) => Code::ConfigInvalid.because(format!("not JSON5: {error}")),
            None => Code::ConfigInvalid.because(error.to_string()),
        })?;
        let sections =
            tree.as_object_mut().ok_or_else(|| Code::ConfigInvalid.because("expected one object, in { }"))?;
        super::extensions::refuse_misplaced_hooks(sections)?;
        let outdated = super::outdated::migrate(sections);
        let variables = RefCell::new(BTreeMap::new());
        let note = |name: &str| {
            environment(name).inspect(|value| drop(variables.borrow_mut().insert(name.into(), Secret::new(value))))
        };
        let reserved = super::ServiceCredential::variables_in(&tree);
        expand(&mut tree, "", &|key, name| if is_public(key) { environment(name) } else { note(name) })?;
        let mut config: Self = serde_path_to_error::deserialize(tree).map_err(|error| explain(&error))?;
        config.variables = variables.into_inner();
        config.outdated = outdated;
        config.gateway.control_ui.github.variables = reserved;
        config.check()?;
        Ok(config)
    }

    /// A relative path means the same wherever Hangar is started.
    fn anchor_paths(&mut self, folder: &Path) {
        let anchor = |path: &mut PathBuf| {
            *path = match (path.strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => folder.join(&*path),
            };
        };
        self.extension_paths().for_each(anchor);
        let agents = [&mut self.agents.defaults].into_iter().chain(self.agents.entries.values_mut());
        let paths = agents.flat_map(|agent| {
            let own = agent.workspace.iter_mut().chain(&mut agent.copilot_home);
            own.chain(agent.tools.exec.paths_mut()).chain(agent.sandbox.paths_mut())
        });
        paths.chain(&mut self.runtime.path).chain(self.tools.exec.paths_mut()).for_each(anchor);
    }

    fn check(&self) -> Result<()> {
        self.check_extensions()?;
        self.check_github()?;
        self.check_sandboxes()?;
        self.check_allowances()?;
        self.check_workers()?;
        self.check_webhooks()?;
        let mut homes = HashMap::new();
        for agent in self.agents.all() {
            let (id, key) = (agent.id, format!("agents.entries.{}", agent.id));
            check_id(&key, id.as_str())?;
            if let Some(model) = agent.setting(|agent| &agent.model) {
                self.models
                    .choose(model)
                    .map_err(|problem| invalid(&format!("{key}.model"), &problem.detail).hint(problem.hint))?;
            }
            if let Some(other) = agent.setting(|agent| &agent.copilot_home).and_then(|home| homes.insert(home, id)) {
                return Err(invalid(
                    &format!("{key}.copilotHome"),
                    &format!("the agent {other} has this folder; each needs its own"),
                ));
            }
        }
        for (id, provider) in &self.models.providers {
            provider.check(id).map_err(|(key, why)| invalid(&format!("models.providers.{id}{key}"), why))?;
        }
        Ok(())
    }
}

pub(super) fn invalid(key: &str, why: &str) -> Problem {
    Code::ConfigInvalid.because(format!("`{}`: {why}", key.trim_start_matches('.')))
}

pub(super) fn check_id(key: &str, id: &str) -> Result<()> {
    let is_plain = (1..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    is_plain.then_some(()).ok_or_else(|| invalid(key, "an id is 1 to 64 letters, digits, `-` and `_`"))
}

/// Whether a setting is a name or a text that a project's files may hold too. A variable anywhere else is taken for a secret.
fn is_public(key: &str) -> bool {
    let public = ["repositories", "name", "email", "model", "id", "host", "image", "description", "systemPrompt"];
    let mut path = key.split(['.', '[']).filter(|part| !part.ends_with(']'));
    path.next_back().is_some_and(|last| public.contains(&last)) && !path.any(|part| part == "env" || part == "headers")
}

fn expand(tree: &mut Value, key: &str, environment: &dyn Fn(&str, &str) -> Option<String>) -> Result<()> {
    match tree {
        Value::String(text) => {
            *text = substitute(text, &|name| environment(key, name)).map_err(|why| invalid(key, &why))?
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                expand(item, &format!("{key}[{index}]"), environment)?;
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                expand(field, &format!("{key}.{name}"), environment)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Replaces each `${NAME}`. `$${` stands for a literal `${`.
pub(super) fn substitute(mut text: &str, environment: Environment) -> Result<String, String> {
    let mut result = String::new();
    while let Some((before, after)) = text.split_once("${") {
        result.push_str(before);
        if before.ends_with('$') {
            result.push('{');
            text = after;
            continue;
        }
        let (name, rest) = after.split_once('}').ok_or("`${` is never closed; write `$${` for a literal one")?;
        let value = environment(name).filter(|value| !value.is_empty());
        result.push_str(&value.ok_or_else(|| format!("the environment variable {name} is unset or empty"))?);
        text = rest;
    }
    Ok(result + text)
}

fn explain(error: &serde_path_to_error::Error<serde_json::Error>) -> Problem {
    let (key, message) = (error.path().to_string(), error.inner().to_string());
    if message.starts_with("unknown field") {
        // serde quotes the unknown key, then each known one, in backticks.
        let mut names = message.split('`').skip(1).step_by(2);
        let unknown = names.next().unwrap_or_default().to_lowercase();
        let nearest = names.min_by_key(|known| strsim::damerau_levenshtein(&unknown, &known.to_lowercase()));
        return invalid(
            &key,
            &nearest.map_or("unknown key".into(), |known| format!("unknown key; the nearest known one is `{known}`")),
        );
    }
    let message = match message.rsplit_once(", expected ").map(|(found, kind)| (found, kind.rsplit(' ').next())) {
        Some((found, Some("u16" | "u32" | "u64" | "usize"))) => {
            format!("{found}, expected a whole number in range, with no quotes or point")
        }
        Some((found, Some("f64"))) => format!("{found}, expected a number, with no quotes"),
        _ => message,
    };
    // serde quotes the string that it found, which may be a secret in the wrong place.
    match (message.split_once(" \""), message.rsplit_once('"')) {
        (Some((before, _)), Some((_, after))) => invalid(&key, &format!("{}{after}", before.trim_end_matches(':'))),
        _ => invalid(&key, &message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(name: &str) -> Option<String> {
        (name == "KEY").then(|| "sk-${OTHER}".into())
    }

    #[test]
    fn a_mistake_is_named_with_its_path() {
        let cases = [
            ("{limits: {promtBytes: 1}}", "`limits.promtBytes`: unknown key; the nearest known one is `promptBytes`"),
            ("{agent: {}}", "`agent`: unknown key; the nearest known one is `agents`"),
            ("{runtime: {env: {A: '${GONE}'}}}", "`runtime.env.A`: the environment variable GONE is unset or empty"),
            ("{runtime: {env: '${KEY}'}}", "`runtime.env`: invalid type: string, expected a map"),
            (
                "{agents: {entries: {'../x': {}}}}",
                "`agents.entries.../x`: an id is 1 to 64 letters, digits, `-` and `_`",
            ),
            (
                "{agents: {defaults: {copilotHome: '/h'}, entries: {b: {}}}}",
                "`agents.entries.b.copilotHome`: the agent main has this folder; each needs its own",
            ),
            (
                "{limits: {promptBytes: '10'}}",
                "`limits.promptBytes`: invalid type: string, expected a whole number in range, with no quotes or point",
            ),
            ("\r\n", "the file is empty; `{}` keeps every default"),
            ("[]", "expected one object, in { }"),
        ];
        for (text, detail) in cases {
            assert_eq!(Config::parse(text, &environment).unwrap_err().detail, detail);
        }
    }

    #[test]
    fn what_a_tree_would_hide_is_refused() {
        let cases = [
            ("{tools: {exec: {mode: 'deny', 'mode': 'full'}}}", "`tools.exec.mode` is given twice"),
            ("{a: [1, {b: 1, b: 1}]}", "`a[1].b` is given twice"),
            ("{limits: {databaseBytes: NaN}}", "`limits.databaseBytes` is not a finite number"),
            (&"[".repeat(100_000), "nested too deeply"),
        ];
        for (text, words) in cases {
            let detail = Config::parse(text, &environment).unwrap_err().detail;
            assert!(detail.contains(words), "{detail}");
        }
    }

    #[test]
    fn variables_expand_once_and_not_in_skipped_sections() {
        let config = Config::parse("{plugins: {a: '${GONE}'}, runtime: {env: {A: '<${KEY}>'}}}", &environment).unwrap();
        assert_eq!(config.runtime.env["A"].expose(), "<sk-${OTHER}>");
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn escaped_text_comes_back_unchanged(text in "[a${}é]{0,12}") {
            assert_eq!(substitute(&text.replace("${", "$${"), &environment), Ok(text));
        }

        #[test]
        fn a_damaged_file_loads_or_is_refused_without_its_secret(text in crate::mutated([r#"{
            agents: { entries: { a: { model: 'p/m', tools: { exec: { allowlist: ["npm test *"], timeoutSeconds: 1.5 } } } } },
            models: { providers: { p: { baseUrl: "https://a.test/v1", api: "ollama", apiKey: "${KEY}" } } }, // A remark.
            limits: { promptBytes: 0x10 }, retention: { sessionDays: 9e1 }, gateway: { github: { host: "a.test:1" } },
        }"#])) {
            if let Err(problem) = Config::parse(&text, &|_| Some("not-to-be-shown".into())) {
                assert!(problem.code == Code::ConfigInvalid && !problem.detail.contains("not-to-be-shown"), "{problem}");
            }
        }
    }
}
