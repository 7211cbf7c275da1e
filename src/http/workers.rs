//! The WebSocket that workers dial. It takes a worker's credential and no other, and is no part of the public API.

use actix_web::http::header::AUTHORIZATION;
use actix_web::{HttpRequest, HttpResponse, web};
use actix_ws::{AggregatedMessage, MessageStream, Session};

use super::Hangar;
use crate::error::{Code, Result};
use crate::messages::Ask;
use crate::messages::workers::AdmitWorker;
use crate::secret::Secret;
use crate::workers::Socket;
use crate::workers::protocol::{LARGEST_ANSWER, PATH, VERSION, VERSION_HEADER};

pub fn routes(config: &mut web::ServiceConfig) {
    config.route(PATH, web::get().to(connect));
}

async fn connect(app: Hangar, request: HttpRequest, body: web::Payload) -> Result<HttpResponse> {
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    if header(VERSION_HEADER) != Some(VERSION) {
        let problem = Code::WorkerRefused.because(format!("this gateway speaks version {VERSION} of the protocol"));
        return Err(problem.hint("Run the same release of Hangar on the worker as on the gateway."));
    }
    let token = header(AUTHORIZATION.as_str()).and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default();
    let (response, session, messages) =
        actix_ws::handle(&request, body).map_err(|why| Code::InvalidRequest.because(why.to_string()))?;
    let socket = app.workers.ask(AdmitWorker(Secret::new(token))).await?;
    actix_web::rt::spawn(carry(socket, session, messages));
    Ok(response)
}

async fn carry(mut socket: Socket, mut session: Session, messages: MessageStream) {
    let mut messages =
        messages.max_frame_size(LARGEST_ANSWER).aggregate_continuations().max_continuation_size(LARGEST_ANSWER);
    let Socket { link, requests } = &mut socket;
    let outward = async {
        while let Some(request) = requests.recv().await
            && session.binary(request).await.is_ok()
        {}
    };
    let inward = async {
        while link.loss().is_none() {
            match messages.recv().await {
                Some(Ok(AggregatedMessage::Binary(answer))) => link.receive(answer),
                // A proxy's own, to keep the connection open.
                Some(Ok(AggregatedMessage::Ping(_) | AggregatedMessage::Pong(_))) => tokio::task::yield_now().await,
                Some(Err(actix_ws::ProtocolError::Overflow)) => drop(link.close("sent more than it may at once")),
                _ => break,
            }
        }
    };
    tokio::select! {
        () = outward => {}
        () = inward => {}
        _ = link.closed() => {}
    }
}
