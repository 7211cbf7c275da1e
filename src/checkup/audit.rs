//! The checks of `hangar security audit`: what does this installation leave open?

use std::collections::HashSet;
use std::net::SocketAddr;

use super::{Finding, Repair, Report, literals, modes, or_ok, sandboxes, some_of};
use crate::access::OwnerToken;
use crate::config::{Config, ExecMode, StateDir};
use crate::error::Result;
use crate::exec;

const SHORTEST_TOKEN: usize = 32;
const FEWEST_LETTERS: usize = 8;

/// `listen` is the address to judge where no server is running.
pub fn audit(config: Result<Config>, state: &StateDir, listen: &str) -> Report {
    let mut report = Report::default();
    report.add("listener", [listener(state, listen)]);
    report.add("token", [token(state)]);
    report.add("modes", modes::check(config.as_ref().ok(), state, Repair::Nothing));
    match config {
        Ok(config) => {
            report.add("secrets", literals::check(&config));
            report.add("commands", commands(&config));
            report.add("sandboxes", sandboxes::exposure(&config));
            report.add("providers", providers(&config));
        }
        Err(problem) => report.add("configuration", [problem.into()]),
    }
    report
}

fn listener(state: &StateDir, listen: &str) -> Finding {
    let (address, listens) = match state.listener() {
        Some(address) => (address, "the server listens"),
        None => (listen.to_owned(), "no server is running; by --listen or its default, one would listen"),
    };
    let is_local = address.parse::<SocketAddr>().is_ok_and(|address| address.ip().to_canonical().is_loopback())
        || address.starts_with("localhost:");
    match is_local {
        true => Finding::ok(format!("{listens} on {address}, for this machine alone")),
        false => Finding::warning(
            format!("{listens} on {address}, where other machines can reach it and tokens travel in the clear"),
            "Listen on 127.0.0.1, or let only a proxy with TLS reach the port.",
        ),
    }
}

fn token(state: &StateDir) -> Finding {
    match OwnerToken::find(&state.token_file()) {
        Ok(Some(OwnerToken(token))) if is_guessable(token.expose()) => Finding::error(
            format!("the owner's token is under {SHORTEST_TOKEN} characters, or repeats a few"),
            "Replace it with the output of `openssl rand -hex 32`, and restart Hangar.",
        ),
        Ok(Some(_)) => Finding::ok("the owner's token is long and varied"),
        Ok(None) if state.database().exists() => Finding::warning(
            "the owner's token is not in this environment or the state folder, and was not checked",
            "Run the audit with the service's HANGAR_TOKEN or HANGAR_TOKEN_FILE.",
        ),
        Ok(None) => Finding::ok("a random token is made at the first start"),
        Err(problem) => problem.into(),
    }
}

fn is_guessable(token: &str) -> bool {
    token.chars().count() < SHORTEST_TOKEN || HashSet::<char>::from_iter(token.chars()).len() < FEWEST_LETTERS
}

fn commands(config: &Config) -> Vec<Finding> {
    let (mut findings, mut running) = (Vec::new(), Vec::new());
    let is_on_host = |id: &_| config.agents.get(id).is_ok_and(|agent| !agent.sandboxes_all());
    for id in config.agents.ids().into_iter().filter(is_on_host) {
        let (mode, confine) = (config.exec_mode(&id), config.confines(&id));
        let says = |what: &str| format!("the agent {id} runs {what}");
        findings.extend(match (mode, confine) {
            (ExecMode::Deny, _) => continue,
            (ExecMode::Full, false) => Some(Finding::error(
                says("any command unasked and unconfined, so a prompt can take Hangar's credentials"),
                "Remove `tools.exec.confine: false`, and set `tools.exec.mode` to `ask`.",
            )),
            (_, false) => Some(Finding::warning(
                says("commands unconfined, so even a read-only one can read Hangar's credentials"),
                "Remove `tools.exec.confine: false`. `readable` and `caches` open single folders.",
            )),
            _ if !exec::can_confine() => Some(Finding::warning(
                says("approved commands unconfined, since this system has no Landlock"),
                "Use Linux 6.2 or later with Landlock on, or set `tools.exec.mode` to `deny`.",
            )),
            (ExecMode::Full, true) => Some(Finding::warning(
                says("any command unasked, with the network and its GitHub token"),
                "Set `tools.exec.mode` to `ask`, and put the usual commands in `allowlist`.",
            )),
            (ExecMode::Ask | ExecMode::Allowlist, true) => None,
        });
        let allowlist = config.tool_setting(&id, |tools| &tools.exec.allowlist).into_iter().flatten();
        let open = allowlist.filter(|pattern| pattern.open_ended && pattern.words.len() == 1);
        let open = Vec::from_iter(open.map(|pattern| format!("`{} *`", pattern.words[0])));
        findings.extend((!open.is_empty() && mode != ExecMode::Full).then(|| {
            let hint = "Name the subcommands in `tools.exec.allowlist`, as in `cargo test *`.";
            Finding::warning(says(&format!("{} unasked, with any arguments", some_of(&open))), hint)
        }));
        running.push(id);
    }
    findings.extend((!running.is_empty() && rustix::process::geteuid().is_root()).then(|| {
        let detail = "this user is root, whose commands can change the mode and owner of any file even when confined";
        Finding::warning(detail, "Run Hangar, and this audit, as a user of its own.")
    }));
    or_ok(findings, "commands are confined, and ask unless they are read-only or listed")
}

fn providers(config: &Config) -> Vec<Finding> {
    let private = config.models.providers.iter().filter(|(_, provider)| provider.request.allow_private_network);
    let findings = private.map(|(id, provider)| {
        let (url, origin) = (&provider.base_url, provider.base_url.origin().ascii_serialization());
        let is_overheard = url.scheme() == "http" && !crate::config::is_loopback(url);
        let risk = if is_overheard { ", and gets prompts and its key in the clear" } else { "" };
        Finding::warning(
            format!("the provider {id}, at {origin}, may be on a private network{risk}"),
            "Remove its `request.allowPrivateNetwork`, unless the server and the network to it are yours.",
        )
    });
    or_ok(findings, "no provider may be on a private network")
}
