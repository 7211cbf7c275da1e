//! A tool that an operator defines as one HTTP request.

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Map, Value};
use tokio::time::timeout;
use url::Url;

use super::external::{self, RESULT_BYTES};
use super::{Call, Clearance, Effect, Group, Tool, ToolError, ToolResult, ToolSpec, TurnContext};
use crate::config::{HttpMethod, HttpToolSettings, Seconds};
use crate::net::{Outbound, body_past};

const PATIENCE: Seconds = Seconds::of(30);

pub struct HttpTool {
    spec: ToolSpec,
    settings: HttpToolSettings,
}

impl HttpTool {
    pub fn new(name: &str, settings: &HttpToolSettings) -> Self {
        let effect = if settings.method == HttpMethod::Get { Effect::Reads } else { Effect::Acts };
        let parameters = settings.parameters.clone().into();
        let spec = ToolSpec::new(name, Group::External, effect, &settings.description, parameters);
        Self { spec, settings: settings.clone() }
    }

    fn request(&self, arguments: &Value) -> Result<Outbound, ToolError> {
        let mut arguments: Map<String, Value> = super::arguments(arguments)?;
        // The service trusts the operator's credential, so it gets only what the operator declared.
        if let Some(unknown) = arguments.keys().find(|name| !self.settings.takes(name)) {
            return Err(format!("There is no argument {unknown:?}. Leave it out.").into());
        }
        let required = self.spec.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(missing) = required.into_iter().find(|name| !arguments.contains_key(*name)) {
            return Err(format!("The argument {missing:?} is required.").into());
        }
        let remote = self.settings.remote();
        let url = fill_path(remote.url, &mut arguments)?;
        let method = match self.settings.method {
            HttpMethod::Get => Method::GET,
            HttpMethod::Post => Method::POST,
            HttpMethod::Put => Method::PUT,
            HttpMethod::Patch => Method::PATCH,
            HttpMethod::Delete => Method::DELETE,
        };
        let mut request = Outbound { credentials: remote.header_map()?, ..Outbound::new(method, url, remote.into()) };
        if !matches!(request.method, Method::GET | Method::DELETE) {
            return Ok(request.json(Value::from(arguments).to_string()));
        }
        for (name, value) in arguments.iter().filter(|(_, value)| !value.is_null()) {
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                request.url.query_pairs_mut().append_pair(name, &plain(item));
            }
        }
        Ok(request)
    }
}

/// Moves arguments into the path, each as exactly one segment.
fn fill_path(template: &Url, arguments: &mut Map<String, Value>) -> Result<Url, ToolError> {
    let mut url = template.clone();
    let mut path = Vec::new();
    for segment in template.path().split('/') {
        let Some(name) = HttpToolSettings::placeholder(segment) else {
            path.push(segment.to_owned());
            continue;
        };
        let value = arguments.shift_remove(name).filter(|value| !value.is_null()).map(|value| plain(&value));
        let value = value.filter(|value| !matches!(value.as_str(), "" | "." | ".."));
        let value = value.ok_or_else(|| format!("Give {name:?} a value other than \"\", \".\" and \"..\"."))?;
        path.push(url::form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>().replace('+', "%20"));
    }
    url.set_path(&path.join("/"));
    Ok(url)
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[async_trait(?Send)]
impl Tool for HttpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_offered(&self, turn: &TurnContext) -> bool {
        turn.config.http_tools.get(&self.spec.name) == Some(&self.settings)
    }

    async fn clearance(&self, _turn: &TurnContext, arguments: &Value) -> Result<Clearance, ToolError> {
        self.request(arguments)?;
        Ok(external::clearance(self.settings.require_approval, &self.spec.name, arguments))
    }

    async fn run(&self, call: &Call<'_>, arguments: Value) -> ToolResult {
        let exchange = async {
            let response = call.turn.client.send(self.request(&arguments)?).await?;
            let status = response.status();
            Ok::<_, ToolError>((status, body_past(RESULT_BYTES, response).await?))
        };
        let patience = self.settings.timeout_seconds.unwrap_or(PATIENCE).0;
        let late =
            |_| format!("No answer in {patience:?}. The request may have taken effect: check before repeating it.");
        let (status, body) = timeout(patience, exchange).await.map_err(late)??;
        let text = match body.contains(&0) {
            true => "[The body is binary, and is not shown.]".into(),
            false => external::clipped(String::from_utf8_lossy(&body).into(), &call.turn.secrets),
        };
        match (status.is_success(), text.is_empty()) {
            (true, false) => Ok(text.into()),
            (true, true) => Ok(format!("HTTP {status}").into()),
            (false, _) => Err(format!("HTTP {status}\n{text}").into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn an_argument_stays_one_segment(value in r"[a2eE./\\%?#@ \t\né+]{0,6}") {
            let template = "https://example.com/items/{id}/notes?a=1".parse().unwrap();
            let Ok(url) = fill_path(&template, &mut Map::from_iter([("id".into(), value.clone().into())])) else {
                assert!(matches!(value.as_str(), "" | "." | ".."));
                return Ok(());
            };
            let segment = url.as_str().strip_prefix("https://example.com/items/").unwrap();
            let segment = segment.strip_suffix("/notes?a=1").unwrap();
            assert!(!segment.contains(['/', '?', '#']));
            assert_eq!(url::form_urlencoded::parse(segment.as_bytes()).next().unwrap().0, value);
        }
    }
}
