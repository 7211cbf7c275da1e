//! Runs one script in QuickJS, in a process of its own that talks to Hangar in lines of JSON.
//!
//! A thread would not do: some built-ins, such as reversing an array of 2^53 holes, never look for an interruption.

use std::io;

use rquickjs::{CatchResultExt, CaughtError, Context, Ctx, Exception, Function, Promise, Runtime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Builds a script's world from the two functions that leave it, and runs the script there.
const PRELUDE: &str = r#"(async (call, print, names, code) => {
    const show = value => typeof value === "string" || value instanceof Error ? `${value}` : JSON.stringify(value);
    const log = (...values) => print(values.map(show).join(" ").toWellFormed());
    const tools = Object.fromEntries(names.map(name => [name, async (args = {}) => call(name, JSON.stringify(args))]));
    const result = await (async () => {}).constructor("tools", "console", code)(tools, { log, warn: log, error: log });
    if (result !== undefined) log(result);
})"#;

#[derive(Serialize, Deserialize)]
pub(super) struct Script {
    pub code: String,
    pub names: Vec<String>,
    pub memory: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Step {
    Print(String),
    Call { name: String, arguments: String },
    End(Result<(), String>),
}

/// A call's text, or its error.
pub(super) type Reply = Result<String, String>;

/// The whole of `hangar script`.
pub fn main() {
    say(Step::End(hear().and_then(run)));
}

fn say(step: Step) {
    println!("{}", json!(step));
}

fn hear<T: DeserializeOwned>() -> Result<T, String> {
    let line = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    serde_json::from_str(&line).map_err(|error| error.to_string())
}

fn run(script: Script) -> Result<(), String> {
    let runtime = Runtime::new().map_err(|error| error.to_string())?;
    let context = Context::full(&runtime).map_err(|error| error.to_string())?;
    runtime.set_memory_limit(script.memory);
    context.with(|ctx| match evaluate(&ctx, script).catch(&ctx) {
        Ok(()) => Ok(()),
        Err(CaughtError::Error(rquickjs::Error::WouldBlock)) => {
            Err("The script awaits a promise that nothing will resolve.".into())
        }
        // With no room left for an error, QuickJS throws null.
        Err(CaughtError::Value(value)) if value.is_null() => Err("The script failed: out of memory".into()),
        Err(error) => Err(format!("The script failed: {}", error.to_string().trim_end())),
    })
}

fn evaluate<'js>(ctx: &Ctx<'js>, script: Script) -> rquickjs::Result<()> {
    let call = |ctx: Ctx<'js>, name: String, arguments: String| {
        say(Step::Call { name, arguments });
        hear::<Reply>().flatten().map_err(|why| Exception::throw_message(&ctx, &why))
    };
    let print = |line: String| say(Step::Print(line));
    let (call, print) = (Function::new(ctx.clone(), call)?, Function::new(ctx.clone(), print)?);
    let promise: Promise = ctx.eval::<Function, _>(PRELUDE)?.call((call, print, script.names, script.code))?;
    promise.finish()
}
