//! OpenTelemetry spans. Until [`Export::start`] finds a collector named, each call here is one test of an empty value.
//!
//! A span holds only what is set on it here, never a log's fields, so no prompt or error text can find its way in.

mod export;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::OnceLock;
use std::time::SystemTime;

use futures_util::future::Either;
use opentelemetry::context::{FutureExt, WithContext};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, ContextGuard, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;

pub use export::Export;

pub const TRACEPARENT: &str = "traceparent";

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// A span of a trace, under which others begin. Outside any trace it is empty, and so are they.
#[derive(Clone, Default)]
pub struct Place(Option<Context>);

impl Place {
    /// The span that is entered on this thread.
    pub fn current() -> Self {
        Self(TRACER.get().map(|_| Context::current()).filter(Context::has_active_span))
    }

    /// What a `traceparent` names. Where it is missing or malformed, the start of a new trace.
    pub fn named(traceparent: Option<&str>) -> Self {
        Self(TRACER.get().map(|_| {
            let headers: HashMap<_, _> =
                traceparent.iter().map(|text| (TRACEPARENT.into(), text.to_string())).collect();
            TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
        }))
    }

    /// For work that is stored, and taken up later.
    pub fn traceparent(&self) -> Option<String> {
        let (context, mut headers) = (self.0.as_ref()?, HashMap::new());
        TraceContextPropagator::new().inject_context(context, &mut headers);
        headers.remove(TRACEPARENT)
    }

    pub fn span(&self, name: impl Display) -> Span {
        self.begin(name, |span| span)
    }

    /// A request that Hangar answers.
    pub fn server_span(&self, name: impl Display) -> Span {
        self.begin(name, |span| span.with_kind(SpanKind::Server))
    }

    /// A call that Hangar has been waiting on since then.
    pub fn client_span(&self, name: impl Display, since: SystemTime) -> Span {
        self.begin(name, |span| span.with_kind(SpanKind::Client).with_start_time(since))
    }

    fn begin(&self, name: impl Display, shape: impl FnOnce(SpanBuilder) -> SpanBuilder) -> Span {
        Span(Self(self.0.as_ref().zip(TRACER.get()).map(|(parent, tracer)| {
            parent.with_span(shape(SpanBuilder::from_name(name.to_string())).start_with_context(tracer, parent))
        })))
    }

    /// Makes this the current span whenever `work` runs.
    pub fn around<F: Future>(&self, work: F) -> Either<WithContext<F>, F> {
        match &self.0 {
            Some(context) => Either::Left(work.with_context(context.clone())),
            None => Either::Right(work),
        }
    }

    pub fn enter(&self) -> Option<ContextGuard> {
        self.0.clone().map(Context::attach)
    }

    pub fn rename(&self, name: impl Display) {
        self.0.as_ref().inspect(|context| context.span().update_name(name.to_string()));
    }

    /// For ids and names. What a person or a model wrote never belongs here.
    pub fn label(&self, key: &'static str, value: impl Display) -> &Self {
        self.0.as_ref().inspect(|context| context.span().set_attribute(KeyValue::new(key, value.to_string())));
        self
    }

    pub fn count(&self, key: &'static str, value: u64) -> &Self {
        self.0.as_ref().inspect(|context| context.span().set_attribute(KeyValue::new(key, value as i64)));
        self
    }

    /// `kind` is a code, never a message.
    pub fn fail(&self, kind: impl Display) {
        self.label("error.type", kind).0.as_ref().inspect(|context| context.span().set_status(Status::error("")));
    }
}

/// A span that was begun here. It ends when it is dropped.
pub struct Span(Place);

impl std::ops::Deref for Span {
    type Target = Place;

    fn deref(&self) -> &Place {
        &self.0
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.0.0.as_ref().inspect(|context| context.span().end());
    }
}
