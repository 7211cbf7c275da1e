//! The OpenAPI document, made from the handlers, and the page that shows it.

use std::sync::LazyLock;

use actix_web::dev::ResourceDef;
use actix_web::http::header::{ALLOW, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_actix_web::AppExt;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::error::{Code, Problem};

#[derive(OpenApi)]
#[openapi(info(title = "Hangar"), components(schemas(Problem, super::transcript::ExportFormat)), security(("bearer" = [])))]
struct Frame;

/// Made when it is first asked for, to keep it out of start-up.
static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let (_, document) =
        actix_web::App::new().into_utoipa_app().openapi(Frame::openapi()).configure(super::routes).split_for_parts();
    let mut document = json!(document);
    document["components"]["securitySchemes"] = json!({ "bearer": { "type": "http", "scheme": "bearer" } });
    let schema = json!({ "$ref": "#/components/schemas/Problem" });
    let problem =
        json!({ "description": "What went wrong", "content": { "application/problem+json": { "schema": schema } } });
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(Value::as_object_mut).flat_map(|methods| methods.values_mut()) {
        if operation["responses"]["default"].is_null() {
            operation["responses"]["default"] = problem.clone();
        }
    }
    document
});

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .route("/openapi.json", web::get().to(async || HttpResponse::Ok().json(&*DOCUMENT)))
        .service(web::redirect("/docs", "/docs/"))
        // The validator's badge would be fetched from another site.
        .service(SwaggerUi::new("/docs/{_:.*}").config(Config::new(["/openapi.json"]).validator_url("none")));
}

/// Tells a wrong method from a wrong path.
pub async fn no_such_route(request: HttpRequest) -> HttpResponse {
    let (method, path) = (request.method(), request.path());
    let mut paths = DOCUMENT["paths"].as_object().into_iter().flatten();
    let Some(methods) = paths
        .find(|(pattern, _)| ResourceDef::new(pattern.as_str()).is_match(path))
        .and_then(|(_, methods)| methods.as_object())
    else {
        return Code::NotFound
            .because(format!("there is nothing at {path}"))
            .hint("/docs/ describes every call.")
            .error_response();
    };
    let allowed = methods.keys().map(|method| method.to_uppercase()).collect::<Vec<_>>().join(", ");
    let mut response = Code::MethodNotAllowed.because(format!("{path} takes {allowed}, not {method}")).error_response();
    response.headers_mut().insert(ALLOW, HeaderValue::try_from(allowed).expect("method names are plain ASCII"));
    response
}
