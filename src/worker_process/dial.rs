//! Opening the WebSocket to the gateway.

use std::time::Duration;

use reqwest::header::{CONNECTION, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Client, StatusCode, Upgraded, redirect};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::error::{Code, OrProblem, Problem, Result};
use crate::workers::launcher::Envelope;
use crate::workers::protocol::{LARGEST_REQUEST, PATH, VERSION, VERSION_HEADER};

/// A new pod's network can take a few seconds to come up.
const ATTEMPTS: u32 = 10;
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_ATTEMPT: Duration = Duration::from_secs(30);

pub async fn connect(Envelope { url, token }: &Envelope) -> Result<WebSocketStream<Upgraded>> {
    let doing = format!("cannot reach the gateway at {url}");
    let mut client = Client::builder().http1_only().redirect(redirect::Policy::none());
    if url.starts_with("http://") {
        // No proxy may read the credential, and no certificates need loading.
        client = client.no_proxy().tls_certs_only([]);
    }
    let client = client.build().or_problem(Code::ServerUnreachable, &doing)?;
    let mut attempts = 1..=ATTEMPTS;
    let response = loop {
        let request = client.get(format!("{url}{PATH}")).bearer_auth(token.expose()).header(VERSION_HEADER, VERSION);
        let request = request.header(CONNECTION, "upgrade").header(UPGRADE, "websocket");
        let request = request.header(SEC_WEBSOCKET_VERSION, "13").header(SEC_WEBSOCKET_KEY, generate_key());
        let sent = tokio::time::timeout(LONGEST_ATTEMPT, request.send()).await;
        match sent.or_problem(Code::ServerUnreachable, &doing)? {
            Err(error) if error.is_connect() && attempts.next() != Some(ATTEMPTS) => tokio::time::sleep(PAUSE).await,
            sent => break sent.or_problem(Code::ServerUnreachable, &doing)?,
        }
    };
    let status = response.status();
    if status != StatusCode::SWITCHING_PROTOCOLS {
        let other = || {
            let problem = Code::ServerUnreachable.because(format!("{url} answered {status}, and not as Hangar does"));
            problem.hint("Check `workers.gatewayUrl`, and that any proxy on the way passes WebSockets.")
        };
        return Err(response.json::<Problem>().await.unwrap_or_else(|_| other()));
    }
    let stream = response.upgrade().await.or_problem(Code::ServerUnreachable, &doing)?;
    let config =
        WebSocketConfig::default().max_frame_size(Some(LARGEST_REQUEST)).max_message_size(Some(LARGEST_REQUEST));
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
}
