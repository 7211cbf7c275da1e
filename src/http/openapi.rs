//! The OpenAPI document, made from the handlers, and the page that shows it.

use std::sync::LazyLock;

use actix_web::dev::ResourceDef;
use actix_web::http::header::{ALLOW, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::table::Table;
use crate::error::{Code, Problem};

#[derive(OpenApi)]
#[openapi(info(title = "Hangar"), components(schemas(Problem, super::transcript::ExportFormat)), security(("bearer" = [])))]
struct Frame;

/// Made when it is first asked for, to keep it out of start-up.
static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut document = Frame::openapi();
    super::routes(&mut Table::Described(&mut document));
    let mut document = json!(document);
    document["components"]["securitySchemes"] = json!({ "bearer": { "type": "http", "scheme": "bearer" } });
    let schema = json!({ "$ref": "#/components/schemas/Problem" });
    let problem =
        json!({ "description": "What went wrong", "content": { "application/problem+json": { "schema": schema } } });
    mend_flattened(&mut document);
    let components = document["components"].clone();
    for (path, methods) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in methods.as_object_mut().into_iter().flat_map(|methods| methods.values_mut()) {
            if operation["responses"]["default"].is_null() {
                operation["responses"]["default"] = problem.clone();
            }
            operation["parameters"] = parameters(path, operation["parameters"].take()).into();
            if let Some(body) = operation.get_mut("requestBody") {
                // An empty body stands for `{}`.
                let name = body["content"]["application/json"]["schema"]["$ref"].as_str().unwrap_or_default();
                let schema = components.pointer(name.trim_start_matches("#/components")).filter(|_| !name.is_empty());
                if schema.is_some_and(|schema| schema["type"] == "object" && schema["required"].is_null()) {
                    body["required"] = false.into();
                }
            }
        }
    }
    document
});

/// A flattened part shares its object with other fields, and an optional one is absent rather than null.
fn mend_flattened(document: &mut Value) {
    let schemas = document["components"]["schemas"].as_object_mut().into_iter().flat_map(|all| all.values_mut());
    let mut flattened = Vec::new();
    for part in schemas.filter_map(|schema| schema.get_mut("allOf")?.as_array_mut()).flatten() {
        flattened.extend(part["$ref"].as_str().map(|name| name.trim_start_matches('#').to_owned()));
        if let Some([present, absent]) = part["oneOf"].as_array().map(Vec::as_slice)
            && absent["type"] == "null"
        {
            *part = json!({ "anyOf": [present, { "type": "object" }] });
        }
    }
    for name in flattened {
        document.pointer_mut(&name).and_then(Value::as_object_mut).map(|schema| schema.remove("additionalProperties"));
    }
}

/// utoipa leaves out a path's only parameter, and lets an optional one be null, which no query or header can say.
fn parameters(path: &str, declared: Value) -> Vec<Value> {
    let mut parameters: Vec<Value> = serde_json::from_value(declared).unwrap_or_default();
    for schema in parameters.iter_mut().map(|parameter| &mut parameter["schema"]) {
        for keyword in ["oneOf", "type"] {
            if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
                choices.retain(|choice| choice != "null" && choice["type"] != "null");
            }
        }
    }
    for name in path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')) {
        if !parameters.iter().any(|parameter| parameter["in"] == "path" && parameter["name"] == name) {
            parameters.push(json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
        }
    }
    parameters
}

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
