//! Reads a request's body, query and idempotency key, and says exactly what is wrong with a bad one.

use actix_web::dev::Payload;
use actix_web::http::header::CONTENT_LENGTH;
use actix_web::{FromRequest, HttpRequest, web};
use futures_util::future::LocalBoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::Hangar;
use crate::error::{Code, Problem, Result};
use crate::records::Idempotency;
use crate::secret::digest;

const LONGEST_KEY: usize = 255;
/// Once parsed, a value of two bytes can take a hundred.
const MOST_VALUES: usize = 100_000;

pub fn explain_bad_input(config: &mut web::ServiceConfig) {
    config.app_data(
        web::QueryConfig::default().error_handler(|error, _| Code::InvalidRequest.because(error.to_string()).into()),
    );
    config.app_data(
        web::PathConfig::default().error_handler(|error, _| Code::NotFound.because(error.to_string()).into()),
    );
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Answers once the work has ended or waits for a person, instead of at once.
    #[serde(default)]
    pub wait: bool,
}

/// Documents the header that [`Body::idempotency`] reads.
#[derive(IntoParams)]
#[into_params(parameter_in = Header, names("Idempotency-Key"))]
pub struct IdempotencyKey(
    /// With the same key and body, a repeated request returns the first one's resource.
    #[param(value_type = Option<String>, min_length = 1, max_length = 255)]
    #[expect(dead_code, reason = "only the type is used")]
    Option<String>,
);

/// A JSON body, whatever the content type, since `curl -d` sends another. An empty one stands for `{}`.
pub struct Body<T> {
    pub value: T,
    key: Option<String>,
}

impl<T: Serialize> Body<T> {
    /// The digest is of the parsed body, so spacing and the order of keys do not make it another.
    pub fn idempotency(&self) -> Result<Option<Idempotency>> {
        self.key
            .clone()
            .map(|key| Ok(Idempotency { key, body_digest: digest([serde_json::to_vec(&self.value)?]) }))
            .transpose()
    }
}

impl<T: DeserializeOwned + 'static> FromRequest for Body<T> {
    type Error = Problem;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, payload) = (request.clone(), web::Payload::from_request(request, payload));
        Box::pin(async move {
            let key = request
                .headers()
                .get("idempotency-key")
                .map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
            if key.as_ref().is_some_and(|key| !(1..=LONGEST_KEY).contains(&key.len())) {
                return Err(Code::InvalidRequest.because(format!("an Idempotency-Key has 1 to {LONGEST_KEY} bytes")));
            }
            let limit =
                request.app_data::<Hangar>().expect("the server registers the app").core.config().limits.body_bytes();
            let too_large = || {
                Code::PayloadTooLarge
                    .because(format!("the body is over {limit} bytes, which follows from `limits.promptBytes` and `limits.attachmentBytes`"))
            };
            let bytes = bytes_within(&request, payload.await.map_err(unreadable)?, limit, too_large).await?;
            Ok(Self { value: parse(&bytes)?, key })
        })
    }
}

/// A body that is declared too long is refused before any of it is read.
pub async fn bytes_within(
    request: &HttpRequest,
    payload: web::Payload,
    limit: usize,
    too_large: impl Fn() -> Problem,
) -> Result<web::Bytes> {
    if request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()) > Some(limit) {
        return Err(too_large());
    }
    payload.to_bytes_limited(limit).await.map_err(|_| too_large())?.map_err(unreadable)
}

fn unreadable(error: actix_web::Error) -> Problem {
    Code::InvalidRequest.because(format!("cannot read the body: {error}"))
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let invalid = |why: String| Code::InvalidRequest.because(format!("the body is not valid: {why}"));
    let json = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii() {
        [] => b"{}",
        // serde would also take a struct's fields from an array, by position.
        json @ [b'{', ..] => json,
        _ => return Err(invalid("expected a JSON object".into())),
    };
    if values_within(json) > MOST_VALUES {
        let detail = format!("the body has over {MOST_VALUES} JSON values");
        return Err(Code::PayloadTooLarge.because(detail).hint("Send less."));
    }
    let mut reader = serde_json::Deserializer::from_slice(json);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| invalid(error.to_string()))?;
    reader.end().map(|()| value).map_err(|error| invalid(error.to_string()))
}

/// Counts the members and elements at every depth without building any. An empty object or array counts as holding one.
fn values_within(mut json: &[u8]) -> usize {
    let mut count = 0;
    while let [byte, rest @ ..] = json {
        count += usize::from(matches!(byte, b',' | b'[' | b'{'));
        json = if *byte == b'"' { after_string(rest) } else { rest };
    }
    count
}

fn after_string(mut json: &[u8]) -> &[u8] {
    while let Some(found) = memchr::memchr2(b'"', b'\\', json) {
        if json[found] == b'"' {
            return &json[found + 1..];
        }
        json = json.get(found + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn within(value: &Value) -> usize {
        let inner: Vec<_> = match value {
            Value::Array(items) => items.iter().collect(),
            Value::Object(fields) => fields.values().collect(),
            _ => return 0,
        };
        inner.len().max(1) + inner.into_iter().map(within).sum::<usize>()
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn values_are_counted_as_they_are_parsed(
            text in crate::mutated([r#"{"a,": [1, "[\"{", {}], "b": {"c": "\\", "d": [[null]]}}"#, "\u{feff} {}"]),
        ) {
            let counted = values_within(text.as_bytes());
            match parse::<Value>(text.as_bytes()) {
                Ok(value) => {
                    assert!(value.is_object() && (text.trim_start_matches('\u{feff}').trim().is_empty() || counted >= within(&value)));
                    assert_eq!(values_within(value.to_string().as_bytes()), within(&value));
                }
                Err(problem) => assert_eq!(problem.code, Code::InvalidRequest),
            }
        }
    }
}
