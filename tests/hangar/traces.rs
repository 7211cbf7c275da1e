//! Traces, as a collector on loopback decodes them from OTLP's protobuf.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use reqwest::Method;
use serde_json::json;

use crate::support::{Model, PROVIDER_KEY, Reply, Site, TOKEN, in_time, until};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

struct Collector(Model);

impl Collector {
    fn start() -> Self {
        Self(Model::start(|_| Reply::status(200, json!({}))))
    }

    fn site(&self) -> Site {
        Site::new().env("OTEL_EXPORTER_OTLP_ENDPOINT", self.0.origin())
    }

    fn batches(&self) -> Vec<ExportTraceServiceRequest> {
        self.0.requests().iter().map(|request| Message::decode(request.body.clone()).unwrap()).collect()
    }

    fn spans(&self) -> Vec<Span> {
        let resources = self.batches().into_iter().flat_map(|batch| batch.resource_spans);
        resources.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans).collect()
    }

    /// Each span of the caller's trace, with its ancestors' names before its own.
    fn paths(&self) -> Vec<String> {
        fn path(span: &Span, all: &[Span]) -> String {
            match all.iter().find(|parent| parent.span_id == span.parent_span_id) {
                Some(parent) => format!("{} > {}", path(parent, all), span.name),
                None => format!("{} > {}", hex::encode(&span.parent_span_id), span.name),
            }
        }
        let spans = self.spans();
        spans.iter().filter(|span| hex::encode(&span.trace_id) == TRACE).map(|span| path(span, &spans)).collect()
    }
}

fn attribute(attributes: &[KeyValue], key: &str) -> Option<String> {
    match attributes.iter().find(|attribute| attribute.key == key)?.value.clone()?.value? {
        any_value::Value::StringValue(text) => Some(text),
        any_value::Value::IntValue(number) => Some(number.to_string()),
        _ => None,
    }
}

#[tokio::test]
async fn one_trace_runs_from_the_request_to_the_model_and_the_tool_and_holds_no_text() {
    let collector = Collector::start();
    // Only the shutdown can send them.
    let site = collector.site().env("OTEL_BSP_SCHEDULE_DELAY", "3600000").env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=k");
    let mut hangar = site.serve().await;
    let session = hangar.session().await;
    let prompt = format!("call {}", json!([["read", { "path": "private-words" }]]));
    let request = hangar.request(Method::POST, &session.path("/turns?wait=true")).json(&json!({ "prompt": prompt }));
    hangar.send(request.header("traceparent", format!("00-{TRACE}-{CALLER}-01"))).await.expect(200);
    session.say("/btw private-words").await;
    hangar.terminate().await;

    let sent = format!("{CALLER} > POST /v1/sessions/{{id}}/turns > SessionRegistry SubmitTurn > Session SubmitTurn");
    let paths = collector.paths();
    let count = |rest: &str| paths.iter().filter(|path| **path == format!("{sent} > {rest}")).count();
    let in_turn = |name| count(&format!("invoke_agent main > {name}"));
    let counts =
        [count("Store Commit"), in_turn("ClientPool Acquire"), in_turn("chat model"), in_turn("execute_tool read")];
    assert_eq!(counts, [1, 1, 2, 1], "{paths:#?}");
    assert!(paths.iter().all(|path| path.starts_with(CALLER)), "{paths:#?}");

    let spans = collector.spans();
    let values = |name: &str, key| -> Vec<_> {
        spans.iter().filter(|span| span.name == name).filter_map(|span| attribute(&span.attributes, key)).collect()
    };
    assert_eq!(values("chat model", "gen_ai.usage.input_tokens").len(), 3);
    assert_eq!(values("execute_tool read", "error.type"), ["tool_error"]);
    assert!(!spans.iter().any(|span| span.name.contains("readyz")));
    let resource = collector.batches()[0].resource_spans[0].resource.clone().unwrap();
    assert_eq!(attribute(&resource.attributes, "service.name").unwrap(), "hangar");
    for request in collector.0.requests() {
        assert_eq!((&*request.path, request.header("x-key")), ("/v1/traces", Some("k")));
        let bytes = String::from_utf8_lossy(&request.body);
        assert!(!["private-words", PROVIDER_KEY, TOKEN].iter().any(|text| bytes.contains(text)));
    }
}

#[tokio::test]
async fn a_failed_model_call_is_marked_by_its_code_alone() {
    let collector = Collector::start();
    let site = Site::scripted(|_| Reply::status(401, json!({ "error": "private-words" })));
    let site = site.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.0.origin()).env("OTEL_SERVICE_NAME", "staging");
    let mut hangar = site.serve().await;
    hangar.session().await.ask("hello").await.is("failed");
    hangar.terminate().await;

    let spans = collector.spans();
    let errors: Vec<_> = spans.iter().filter_map(|span| attribute(&span.attributes, "error.type")).collect();
    assert_eq!(errors, ["unanswered", "PROVIDER_UNAUTHORIZED"]);
    assert!(!format!("{spans:?}").contains("private-words"));
    let resource = collector.batches()[0].resource_spans[0].resource.clone().unwrap();
    assert_eq!(attribute(&resource.attributes, "service.name").unwrap(), "staging");
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_neither_turns_nor_shutdown() {
    let deaf = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = Site::new().env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", deaf.local_addr().unwrap()));
    let site = site.env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000").env("OTEL_BSP_SCHEDULE_DELAY", "1");
    let mut hangar = site.env("OTEL_BSP_MAX_QUEUE_SIZE", "4").serve().await;
    let session = hangar.session().await;
    let _stuck = in_time("an export", deaf.accept()).await;
    for prompt in ["one", "two"] {
        session.say(prompt).await;
    }
    hangar.terminate().await;
}

#[tokio::test]
async fn a_collector_that_refuses_is_reported() {
    let collector = Collector(Model::start(|_| Reply::status(401, json!({}))));
    let hangar = collector.site().env("OTEL_BSP_SCHEDULE_DELAY", "1").listen().await;
    hangar.get("/v1/me").await.expect(200);
    hangar.metric_becomes("hangar_trace_export_failures_total", 1.0).await;
    until("a warning", async || hangar.log().contains("does not take spans")).await;
}

#[tokio::test]
async fn grpc_is_refused_at_the_start() {
    let collector = Collector::start();
    let said = collector.site().env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc").refuses_to_serve("CONFIG_INVALID").await;
    assert!(said.contains("OTEL_EXPORTER_OTLP_PROTOCOL") && said.contains("http/protobuf"), "{said}");
}
