//! Sends spans to a collector over OTLP, as the standard `OTEL_*` variables say, from a thread of its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};

use super::TRACER;
use crate::error::{Code, Result};
use crate::metrics::METRICS;

/// A collector that does not answer holds up shutdown for no longer.
const LONGEST_FLUSH: Duration = Duration::from_secs(3);

/// Dropping it sends the spans that are still waiting.
pub struct Export(SdkTracerProvider);

impl Export {
    /// None where the environment asks for no traces.
    pub fn start() -> Result<Option<Self>> {
        if !is_wanted(|name| std::env::var(name).ok())? {
            return Ok(None);
        }
        let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build();
        let exporter =
            exporter.map_err(|error| Code::ConfigInvalid.because(format!("cannot export traces: {error}")))?;
        // Each source overrides those before it.
        let resource = Resource::builder_empty()
            .with_service_name("hangar")
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .with_detectors(&[Box::new(TelemetryResourceDetector), Box::new(EnvResourceDetector::new())]);
        let name = std::env::var("OTEL_SERVICE_NAME").into_iter().filter(|name| !name.is_empty());
        let resource = resource.with_attributes(name.map(|name| KeyValue::new("service.name", name))).build();
        let exporter = Watched { exporter, is_failing: AtomicBool::new(false) };
        let provider = SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build();
        TRACER.get_or_init(|| provider.tracer("hangar"));
        Ok(Some(Self(provider)))
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        if self.0.shutdown_with_timeout(LONGEST_FLUSH).is_err() {
            tracing::warn!("the collector did not take the last spans");
        }
    }
}

/// Refuses what the library would silently replace with a default, and never quotes an address, which may hold a key.
fn is_wanted(environment: impl Fn(&str) -> Option<String>) -> Result<bool> {
    let read = |name: &str| Some(environment(name)?.trim().to_lowercase()).filter(|value| !value.is_empty());
    let setting = |name: &str| {
        let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{name}"));
        names.into_iter().find_map(|name| Some((read(&name)?, name)))
    };
    let refuse = |why: String, hint| Err(Code::ConfigInvalid.because(why).hint(hint));
    match read("OTEL_TRACES_EXPORTER").as_deref() {
        _ if read("OTEL_SDK_DISABLED").is_some_and(|value| value == "true") => return Ok(false),
        Some("none") => return Ok(false),
        None if setting("ENDPOINT").is_none() => return Ok(false),
        None | Some("otlp") => {}
        Some(other) => return refuse(format!("OTEL_TRACES_EXPORTER is {other:?}"), "Use `otlp` or `none`."),
    }
    if let Some((protocol, name)) = setting("PROTOCOL").filter(|(protocol, _)| protocol != "http/protobuf") {
        let hint = "Set it to http/protobuf, and name the collector's HTTP port, which is usually 4318.";
        return refuse(format!("{name} is {protocol:?}, and Hangar sends traces only as http/protobuf"), hint);
    }
    if let Some((kind, name)) = setting("COMPRESSION").filter(|(kind, _)| kind != "none") {
        return refuse(format!("{name} is {kind:?}, and Hangar does not compress traces"), "Unset it.");
    }
    let is_http = |text: &str| url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    match setting("ENDPOINT").filter(|(url, _)| !is_http(url)) {
        Some((_, name)) => refuse(format!("{name} is not an HTTP URL"), "Write it as in http://127.0.0.1:4318."),
        None => Ok(true),
    }
}

/// Counts the batches that are lost, and logs the first of a run.
#[derive(Debug)]
struct Watched {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        METRICS.trace_export_failures.inc_by(result.is_err().into());
        // The library's error quotes the address.
        if !self.is_failing.swap(result.is_err(), Ordering::Relaxed) && result.is_err() {
            let hint = "Check that it is up, and OTEL_EXPORTER_OTLP_ENDPOINT and OTEL_EXPORTER_OTLP_HEADERS.";
            tracing::warn!(hint, "the collector does not take spans, and they are dropped until it does");
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_decides() {
        let on = "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1";
        let cases = [
            (String::new(), Ok(false)),
            ("EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_ENDPOINT=".into(), Ok(false)),
            (on.into(), Ok(true)),
            ("TRACES_EXPORTER=otlp".into(), Ok(true)),
            (format!("{on} SDK_DISABLED=TRUE"), Ok(false)),
            (format!("{on} TRACES_EXPORTER=none"), Ok(false)),
            (format!("{on} EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf"), Ok(true)),
            (format!("{on} EXPORTER_OTLP_PROTOCOL=http/json"), Err("OTEL_EXPORTER_OTLP_PROTOCOL")),
            (format!("{on} EXPORTER_OTLP_COMPRESSION=gzip"), Err("OTEL_EXPORTER_OTLP_COMPRESSION")),
            ("TRACES_EXPORTER=zipkin".into(), Err("OTEL_TRACES_EXPORTER")),
            ("EXPORTER_OTLP_TRACES_ENDPOINT=localhost:4318".into(), Err("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")),
        ];
        for (variables, expected) in cases {
            let pairs: Vec<_> = variables.split(' ').filter_map(|pair| pair.split_once('=')).collect();
            let wanted = is_wanted(|name| Some(pairs.iter().find(|(key, _)| *key == &name[5..])?.1.into()));
            let blamed = wanted.as_ref().copied().map_err(|problem| problem.detail.split(' ').next().unwrap());
            assert_eq!(blamed, expected, "{variables}");
        }
    }
}
