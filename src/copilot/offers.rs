//! Asks the subscription, or a custom provider, which models it has.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::auth::Auth;
use super::connection::Connection;
use super::provider::Upstream;
use super::refusal;
use crate::config::{COPILOT, ModelEntry, Provider};
use crate::error::{Code, Result};
use crate::net::{GuardedClient, body_past};
use crate::records::OfferedModel;

const LARGEST_LIST: usize = 8 << 20;

pub async fn of_subscription(connection: &Connection, auth: &Auth) -> Result<Vec<OfferedModel>> {
    auth.confirm(connection).await?;
    let listed = connection.call("models.list", json!({})).await;
    let listed = listed.map_err(|problem| refusal::explain(problem, None, auth))?;
    let models = listed["models"].as_array().into_iter().flatten();
    let offered = models.filter(|model| model["policy"]["state"] != "disabled").filter_map(|model| {
        let limits = &model["capabilities"]["limits"];
        Some(OfferedModel {
            id: format!("{COPILOT}/{}", model["id"].as_str()?),
            name: model["name"].as_str().map(Into::into),
            context_window: limits["max_context_window_tokens"].as_u64(),
            max_tokens: limits["max_output_tokens"].as_u64(),
        })
    });
    Ok(offered.collect())
}

/// Every API lists its models as `data[].id`. The configuration adds their names and limits.
pub async fn of_provider(client: &GuardedClient, id: &str, provider: &Arc<Provider>) -> Result<Vec<OfferedModel>> {
    let upstream = Upstream::new(id, provider);
    let response = upstream.send(client, Method::GET, "models", HeaderMap::new(), Bytes::new()).await?;
    let no_list = format!("the provider {id} gave no list of models");
    let body = body_past(LARGEST_LIST, response)
        .await
        .map_err(|why| Code::ProviderError.because(format!("{no_list}: {why}")))?;
    let listed: Value = serde_json::from_slice(&body).unwrap_or_default();
    let models = listed["data"].as_array().ok_or_else(|| Code::ProviderError.because(no_list))?;
    let offered = models.iter().filter_map(|model| model["id"].as_str()).map(|model| {
        let entry = provider.models.iter().find(|entry| entry.id == model);
        OfferedModel {
            id: format!("{id}/{model}"),
            name: entry.and_then(|entry| entry.name.clone()),
            context_window: entry.and_then(ModelEntry::window),
            max_tokens: entry.and_then(|entry| entry.max_tokens),
        }
    });
    Ok(offered.collect())
}
