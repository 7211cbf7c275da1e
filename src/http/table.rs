//! The one list of handlers, which is either served or described.

use actix_web::dev::HttpServiceFactory;
use actix_web::web::ServiceConfig;
use utoipa::openapi::OpenApi;
use utoipa_actix_web::OpenApiFactory;

/// utoipa's own wrapper does both at once, which would cost each HTTP thread the time and memory of the whole document.
pub enum Table<'a> {
    Served(&'a mut ServiceConfig),
    Described(&'a mut OpenApi),
}

impl Table<'_> {
    pub fn add(&mut self, handler: impl HttpServiceFactory + OpenApiFactory + 'static) -> &mut Self {
        match self {
            Self::Served(config) => _ = config.service(handler),
            Self::Described(document) => {
                let mut schemas = Vec::new();
                handler.schemas(&mut schemas);
                document.components.get_or_insert_default().schemas.extend(schemas);
                document.paths.merge(handler.paths());
            }
        }
        self
    }
}
