//! Downloading a file from a session's workspace.

use actix_web::http::header::{self, Charset, ContentDisposition, DispositionParam, DispositionType, ExtendedValue};
use actix_web::web::Path;
use actix_web::{HttpResponse, get};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::Hangar;
use super::auth::{Allowed, to};
use crate::error::Result;
use crate::files::off_thread;
use crate::records::SessionId;
use crate::tools::open_in_workspace;

/// Download a file from the workspace
///
/// It takes the right to write in the session, since a workspace may hold more than the transcript shows.
#[utoipa::path(
    tag = "Sessions",
    responses((status = OK, description = "The file", content_type = "application/octet-stream"))
)]
#[get("/v1/sessions/{id}/files/{path:.*}")]
pub async fn download_file(
    who: Allowed<to::Write>,
    app: Hangar,
    path: Path<(SessionId, String)>,
) -> Result<HttpResponse> {
    let (id, path) = path.into_inner();
    let workspace = who.writable(&app, &id).await?.session.workspace;
    let name = path.rsplit('/').next().unwrap_or_default().into();
    let (file, size) = off_thread(move || open_in_workspace(&workspace.path, &path)).await?;
    let name = ExtendedValue { charset: Charset::Ext("UTF-8".into()), language_tag: None, value: name };
    let parameters = vec![DispositionParam::FilenameExt(name)];
    // A model wrote it, so no browser may render it with this origin's authority.
    Ok(HttpResponse::Ok()
        .content_type("application/octet-stream")
        .insert_header(ContentDisposition { disposition: DispositionType::Attachment, parameters })
        .insert_header((header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"))
        .streaming(ReaderStream::with_capacity(tokio::fs::File::from_std(file).take(size), 64 << 10)))
}
