//! A question put straight to a custom provider, with no tools and no runtime.

use futures_util::{Stream, stream};
use reqwest::header::HeaderMap;

use super::Upstream;
use crate::config::ModelChoice;
use crate::error::{Code, Result};
use crate::net::GuardedClient;
use crate::records::Usage;

#[derive(Debug, PartialEq)]
pub enum Piece {
    Text(String),
    /// Comes once, after a whole answer.
    Usage(Usage),
}

/// Streams the answer. Dropping the stream hangs up.
pub async fn ask(
    client: &GuardedClient,
    model: &ModelChoice,
    system: &str,
    message: &str,
) -> Result<impl Stream<Item = Result<Piece>> + Send + Unpin + use<>> {
    let provider = model.provider.as_ref().ok_or_else(|| Code::Internal.because("Copilot takes no direct calls"))?;
    let upstream = Upstream::new(&model.provider_id, provider);
    let dialect = upstream.dialect();
    let body = dialect.question(&model.model, system, message).to_string();
    let reply = upstream.post(client, HeaderMap::new(), body.into()).await?;
    Ok(Box::pin(stream::unfold(Some((reply, Usage::default())), move |reading| async move {
        let (mut reply, mut usage) = reading?;
        while let Some(line) = reply.next().await {
            dialect.count(&line.event, &mut usage);
            match (reply.outcome(), dialect.text(&line.event)) {
                (Some(Err(_)), _) => break,
                (_, None | Some("")) => {}
                (_, Some(text)) => return Some((Ok(Piece::Text(text.into())), Some((reply, usage)))),
            }
        }
        let last = match reply.outcome()? {
            Ok(()) if reply.is_document() => Err(reply.failure("did not stream its answer", "it sent one document")),
            outcome => outcome.clone().map(|()| Piece::Usage(usage)),
        };
        Some((last, None))
    })))
}
