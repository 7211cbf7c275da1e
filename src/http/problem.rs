//! A problem as an HTTP response.

use actix_web::http::StatusCode;
use actix_web::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use actix_web::{HttpResponse, ResponseError};

use crate::error::Problem;

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        match self.status {
            401 => response.insert_header((WWW_AUTHENTICATE, "Bearer")),
            429 | 503 => response.insert_header((RETRY_AFTER, u32::from(self.retry_after.unwrap_or(1)))),
            _ => &mut response,
        };
        response.content_type("application/problem+json").json(self)
    }
}
