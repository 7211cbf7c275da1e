//! Looks at and signals the processes that a test's own Hangar started.

use std::fs;

use rustix::process::Pid;
pub use rustix::process::Signal;

pub fn signal(pid: u32, signal: Signal) {
    let pid = Pid::from_raw(pid.cast_signed()).expect("a process id");
    rustix::process::kill_process(pid, signal).expect("the process exists");
}

/// A zombie is dead: in a container, nothing may ever reap an orphan.
pub fn is_alive(pid: u32) -> bool {
    state_and_parent(pid).is_some_and(|(state, _)| state != "Z")
}

pub fn descendants(ancestor: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").expect("procfs").flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&pid| state_and_parent(pid).is_some_and(|(_, parent)| parent == ancestor))
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

/// Entries of the form `NAME=value`.
pub fn environment(pid: u32) -> Vec<String> {
    nul_separated(pid, "environ")
}

pub fn arguments(pid: u32) -> Vec<String> {
    nul_separated(pid, "cmdline")
}

fn nul_separated(pid: u32, file: &str) -> Vec<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).expect("the process exists");
    text.split_terminator('\0').map(String::from).collect()
}

fn state_and_parent(pid: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}
