//! The list of scenarios. Each is a function that returns rows for the table.

mod first_turn;
mod grep;
mod growth;
mod large_store;
mod long_history;
mod memory;
mod peer;
mod proxy;
mod publishing;
mod request_size;
mod sandbox;
mod start;
mod streams;
mod throughput;
mod tool_call;
mod warm_turn;
mod workers;

use futures_util::future::LocalBoxFuture;

use crate::report::Row;
use crate::rig::Rig;

type Scenario = fn(&Rig) -> LocalBoxFuture<'_, Vec<Row>>;

pub const ALL: &[(&str, Scenario)] = &[
    ("peer", |rig| Box::pin(peer::run(rig))),
    ("start", |rig| Box::pin(start::run(rig))),
    ("warm_turn", |rig| Box::pin(warm_turn::run(rig))),
    ("proxy", |rig| Box::pin(proxy::run(rig))),
    ("first_turn", |rig| Box::pin(first_turn::run(rig))),
    ("throughput", |rig| Box::pin(throughput::run(rig))),
    ("tool_call", |rig| Box::pin(tool_call::run(rig))),
    ("long_history", |rig| Box::pin(long_history::run(rig))),
    ("memory", |rig| Box::pin(memory::run(rig))),
    ("streams", |rig| Box::pin(streams::run(rig))),
    ("large_store", |rig| Box::pin(large_store::run(rig))),
    ("growth", |rig| Box::pin(growth::run(rig))),
    ("grep", |rig| Box::pin(grep::run(rig))),
    ("sandbox", |rig| Box::pin(sandbox::run(rig))),
    ("publish_large", |rig| Box::pin(publishing::large(rig))),
    ("publish_crowd", |rig| Box::pin(publishing::crowd(rig))),
    ("worker_reconcile", |rig| Box::pin(workers::reconcile(rig))),
    ("worker_crowd", |rig| Box::pin(workers::crowd(rig))),
    ("worker_ceiling", |rig| Box::pin(workers::ceiling(rig))),
    ("request_size", |rig| Box::pin(request_size::run(rig))),
];
