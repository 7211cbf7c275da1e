//! Secrets that are written out in the configuration file, where `${NAME}` should stand.

use std::os::unix::fs::MetadataExt;

use serde_json::Value;
use url::Url;

use super::{Finding, or_ok};
use crate::config::Config;
use crate::files;

const SECRET_NAMES: [&str; 8] = ["key", "token", "secret", "password", "passwd", "authorization", "auth", "cookie"];
const SECRET_PREFIXES: [&str; 7] = ["ghp_", "gho_", "ghu_", "ghs_", "github_pat_", "sk-", "whsec_"];
/// Anything shorter, such as the key `ollama`, is a placeholder.
const SHORTEST: usize = 8;

pub fn check(config: &Config) -> Vec<Finding> {
    let Some(file) = &config.source else { return vec![Finding::ok("there is no configuration file")] };
    let Some(tree) = files::read_text(file).ok().and_then(|text| json5::from_str::<Value>(&text).ok()) else {
        return vec![Finding::error(format!("{} cannot be read again", file.display()), "Give a plain file.")];
    };
    let is_public = file.metadata().is_ok_and(|file| file.mode() & 0o004 != 0);
    let findings = keys_with_secrets(&tree, "", "").into_iter().map(|key| {
        let hint = "Move it to the environment, and write \"${NAME}\" in its place.";
        match is_public {
            true => Finding::error(format!("`{key}` is a literal secret, in a file that every user can read"), hint),
            false => Finding::warning(format!("`{key}` is a literal secret"), hint),
        }
    });
    or_ok(findings, format!("{} holds nothing that looks like a secret", file.display()))
}

fn keys_with_secrets(tree: &Value, key: &str, name: &str) -> Vec<String> {
    match tree {
        Value::String(text) if is_secret(name, text) => vec![key.trim_start_matches('.').to_owned()],
        Value::Array(items) => {
            let items = items.iter().enumerate();
            items.flat_map(|(index, item)| keys_with_secrets(item, &format!("{key}[{index}]"), name)).collect()
        }
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, field)| keys_with_secrets(field, &format!("{key}.{name}"), name)).collect()
        }
        _ => Vec::new(),
    }
}

fn is_secret(name: &str, text: &str) -> bool {
    let is_literal = |text: &str| text.len() >= SHORTEST && !text.contains("${") && !text.starts_with(['/', '~']);
    let is_named = |name: &str| SECRET_NAMES.iter().any(|end| name.to_ascii_lowercase().ends_with(end));
    let has_prefix = |word: &str| SECRET_PREFIXES.iter().any(|prefix| word.starts_with(prefix));
    let in_url = |url: Url| {
        // Parsing has escaped the brace of a variable.
        url.password().is_some_and(|password| !password.contains("$%7B"))
            || url.query_pairs().any(|(name, value)| is_named(&name) && is_literal(&value))
    };
    (is_named(name) && is_literal(text))
        || text.split([' ', '=']).any(|word| has_prefix(word) && is_literal(word))
        || Url::parse(text).is_ok_and(in_url)
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    #[test]
    fn a_secret_is_known_by_its_name_or_its_shape() {
        let secrets = [
            ("apiKey", "0123456789"),
            ("Authorization", "Bearer 0123456789"),
            ("args", "--with=ghp_0123456789"),
            ("DATABASE_URL", "postgres://app:pw@db/app"),
            ("url", "https://a.test/mcp?api_key=0123456789"),
        ];
        let harmless = [
            ("apiKey", "ollama"),
            ("Authorization", "Bearer ${TOKEN}"),
            ("SSH_KEY", "/etc/keys/deploy"),
            ("authProfile", "github-copilot:work"),
            ("DATABASE_URL", "postgres://app:${PASSWORD}@db/app"),
            ("url", "https://a.test/mcp?api_key=${KEY}"),
            ("systemPrompt", "Take a task-oriented view."),
        ];
        secrets.iter().for_each(|(name, text)| assert!(is_secret(name, text), "{text}"));
        harmless.iter().for_each(|(name, text)| assert!(!is_secret(name, text), "{text}"));
    }
}
