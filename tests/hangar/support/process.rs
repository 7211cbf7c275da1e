//! Looks at and signals the processes that a test's own Hangar started.

use std::fs;
use std::path::Path;

use rustix::process::Pid;
pub use rustix::process::Signal;

pub fn signal(pid: u32, signal: Signal) {
    assert!(try_signal(pid, signal), "there is no process {pid}");
}

pub fn try_signal(pid: u32, signal: Signal) -> bool {
    rustix::process::kill_process(Pid::from_raw(pid.cast_signed()).expect("a process id"), signal).is_ok()
}

/// A zombie is dead: in a container, nothing may ever reap an orphan.
pub fn is_alive(pid: u32) -> bool {
    state_and_parent(pid).is_some_and(|(state, _)| state != "Z")
}

pub fn descendants(ancestor: u32) -> Vec<u32> {
    all()
        .filter(|&pid| state_and_parent(pid).is_some_and(|(_, parent)| parent == ancestor))
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

/// Finds orphans too, which are nobody's descendants.
pub fn working_in(folder: &Path) -> Vec<u32> {
    all().filter(|pid| fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(folder))).collect()
}

fn all() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").expect("procfs").flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// What each open descriptor leads to.
pub fn descriptors(pid: u32) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).expect("the process exists").flatten();
    entries.filter_map(|entry| Some(fs::read_link(entry.path()).ok()?.display().to_string())).collect()
}

/// A figure such as `VmRSS`, in KiB. It is 0 for a process that has ended.
pub fn memory(pid: u32, figure: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix(figure)?.split_whitespace().nth(1)?.parse().ok()).unwrap_or(0)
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
