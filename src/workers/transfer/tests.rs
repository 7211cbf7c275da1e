//! Any folder becomes any other, a bad parcel changes nothing, and a crash leaves the old files or the new.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use tempfile::TempDir;

use super::parcel::{Header, Kind};
use super::{Incoming, Manifest, pack, settle};

/// Later names win, where one is another's folder.
fn put(root: &Path, files: &[(String, u8)]) {
    for (name, kind) in files {
        let path = root.join(name);
        let outermost_first: Vec<_> = path.ancestors().take_while(|folder| *folder != root).collect();
        outermost_first.iter().rev().for_each(|taken| drop(fs::remove_file(taken)));
        fs::remove_dir_all(&path).ok();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match kind {
            0 => {}
            1 => symlink(root.with_file_name("outside"), path).unwrap(),
            _ => {
                fs::write(&path, [*kind]).unwrap();
                fs::set_permissions(&path, fs::Permissions::from_mode(if *kind == 2 { 0o755 } else { 0o644 })).unwrap();
            }
        }
    }
}

fn contents(root: &Path) -> BTreeMap<PathBuf, String> {
    let describe = |name: PathBuf| {
        let path = root.join(&name);
        let is_program = path.symlink_metadata().unwrap().permissions().mode() & 0o100 != 0;
        (name, format!("{:?} {:?} {is_program}", fs::read_link(&path).ok(), fs::read(&path).ok()))
    };
    Manifest::of_all(root).changed_since(&Manifest::default()).into_iter().map(describe).collect()
}

fn folders() -> (TempDir, [PathBuf; 4]) {
    let top = TempDir::new().unwrap();
    let folders = ["worker", "gateway", "incoming", "outside"].map(|name| top.path().join(name));
    folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
    (top, folders)
}

fn parcel_of(entries: &[(Kind, &str, &str)]) -> Vec<u8> {
    let mut parcel = Vec::new();
    for &(kind, name, content) in entries {
        Header { kind, name: name.into(), size: content.len() as u64 }.write(&mut parcel).unwrap();
        parcel.extend(content.bytes());
    }
    parcel
}

fn some_files() -> impl Strategy<Value = Vec<(String, u8)>> {
    prop::collection::vec(("[ab](/[ab]){0,2}", 0..5_u8), 0..6)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded() })]
    #[test]
    fn any_edits_arrive_and_nothing_is_written_through_a_link(first in some_files(), edits in some_files()) {
        let (_top, [worker, gateway, incoming, outside]) = folders();
        put(&worker, &first);
        put(&gateway, &first);
        let before = Manifest::of_all(&worker);
        put(&worker, &edits);
        let (names, mut parcel) = (Manifest::of_all(&worker).changed_since(&before), Vec::new());
        pack(&worker, &names, &mut parcel, u64::MAX).unwrap();
        Incoming::unpack(parcel.as_slice(), &incoming).unwrap().accept(&gateway).unwrap();
        prop_assert_eq!(contents(&gateway), contents(&worker));
        prop_assert!(contents(&outside).is_empty() && !incoming.exists());
    }
}

#[test]
fn a_bad_parcel_is_refused_whole() {
    let (deep, long) = ("a/".repeat(100) + "a", "a".repeat(256));
    let names = ["../x", "/x", "a/../../x", "a//b", "./a", "a/", "", "a\0", ".git/config", "a/.GIT./x", &deep, &long];
    let fine = (Kind::File, "fine", "text");
    let mut parcels: Vec<_> = names.iter().map(|name| parcel_of(&[fine, (Kind::File, name, "x")])).collect();
    parcels.push(parcel_of(&[fine, (Kind::Removed, "fine", "")]));
    parcels.push(parcel_of(&[fine, (Kind::Link, "a", ".."), (Kind::File, "a/x", "x")]));
    parcels.push(parcel_of(&[fine, (Kind::Removed, "a", "content")]));
    parcels.push(parcel_of(&[fine, (Kind::Link, "a", &"a".repeat(5000))]));
    let whole = parcel_of(&[fine]);
    parcels.extend((1..whole.len()).map(|length| whole[..length].to_vec()));
    for parcel in parcels {
        let (top, [_, _, incoming, _]) = folders();
        let refusal = Incoming::unpack(parcel.as_slice(), &incoming).err();
        assert_eq!(refusal.map(|problem| problem.code), Some(crate::error::Code::WorkerChangesRefused), "{parcel:?}");
        assert!(contents(top.path()).is_empty());
    }
}

#[test]
fn a_crash_leaves_the_old_files_before_the_plan_and_the_new_after_it() {
    let parcel = parcel_of(&[(Kind::Removed, "old", ""), (Kind::File, "one", "1"), (Kind::File, "in/two", "2")]);
    for steps in 0..5 {
        let (_top, [_, gateway, folder, _]) = folders();
        fs::write(gateway.join("old"), "0").unwrap();
        let incoming = Incoming::unpack(parcel.as_slice(), &folder).unwrap();
        let all: [&dyn Fn(); 4] = [
            &|| incoming.commit().unwrap(),
            &|| fs::remove_file(gateway.join("old")).unwrap(),
            &|| fs::rename(folder.join("1"), gateway.join("one")).unwrap(),
            &|| fs::create_dir(gateway.join("in")).unwrap(),
        ];
        all[..steps].iter().for_each(|step| step());
        settle(&folder, &gateway).unwrap();
        let expected: &[&str] = if steps == 0 { &["old"] } else { &["in/two", "one"] };
        assert_eq!(contents(&gateway).keys().map(|name| name.to_str().unwrap()).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn what_git_ignores_stays_behind_unless_it_is_tracked_and_nothing_is_read_through_a_link() {
    let (_top, [worker, _, _, outside]) = folders();
    put(&worker, &["built/app", "built/kept", "source", ".git/config"].map(|name| (name.into(), 3)));
    put(&worker, &[("link".into(), 1)]);
    fs::write(worker.join(".gitignore"), "built\n").unwrap();
    fs::write(outside.join("key"), "secret").unwrap();
    let tracked = HashSet::from(["built/kept", "link/key", "../outside/key"].map(PathBuf::from));
    let found = Manifest::of_work(&worker, tracked, &Manifest::default()).unwrap().changed_since(&Manifest::default());
    assert_eq!(found, [".gitignore", "built/kept", "link", "source"].map(PathBuf::from));
    let mut parcel = Vec::new();
    pack(&worker, &["link/key".into()], &mut parcel, u64::MAX).unwrap();
    assert_eq!(parcel, parcel_of(&[(Kind::Removed, "link/key", "")]));
}
