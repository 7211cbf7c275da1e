//! Backing up a running service, and going on from the backup in another folder.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::json;
use tar::{EntryType, Header};

use crate::support::project::shell;
use crate::support::publications::{APP, published};
use crate::support::{CONNECTIONS, Hangar, Site, text};

async fn back_up(site: &Site) -> String {
    let outcome = site.run(&["backup", site.folder("backups").to_str().unwrap()]).await;
    assert!(outcome.success && outcome.stderr.contains("holds credentials"), "{outcome:#?}");
    outcome.stdout.trim().into()
}

fn unzip(archive: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    GzDecoder::new(archive).read_to_end(&mut plain).unwrap();
    plain
}

fn zip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn a_busy_service_is_restored_elsewhere_and_its_work_goes_on() {
    let mut hangar = Site::new().publishing().without_env("GH_TOKEN").serve().await;
    hangar.post(CONNECTIONS, json!({ "token": hangar.remote().token("bot") })).await.expect(201);
    let ada = hangar.person("Ada", "maintainer").await;
    let mut coding = hangar.changed(APP).await;
    coding.say("remember heron").await;
    shell(&coding.workspace, "git add -A; git commit -qm Committed; echo edit > Cargo.lock; ln -s a//b/ odd");
    hangar.get(&coding.path("/changes")).await.expect(200);
    let outside = hangar.site.write("private/diary", "not for the backup");
    shell(&coding.workspace, "echo 'link-*' >> .git/info/exclude; mkfifo link-pipe; touch .git/index.lock");
    symlink(&outside, coding.workspace.join("link-file")).unwrap();
    symlink(outside.parent().unwrap(), coding.workspace.join("link-folder")).unwrap();
    let pending = coding.call("exec", json!({ "command": "git commit -qm Approved --allow-empty && git fsck" })).await;
    let talking = hangar.session().await;
    talking.say("remember otter").await;
    let running = talking.submit("hold on").await;
    let request = hangar.model().asked("hold on").await;

    let file = back_up(&hangar.site).await;
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(memchr::memmem::find(&unzip(&fs::read(&file).unwrap()), b"not for the backup").is_none());
    request.release();
    running.ended().await.is("completed");
    for refused in [hangar.site.run(&["backup", &file]).await, hangar.site.run(&["restore", &file]).await] {
        assert!(!refused.success && refused.stderr.contains("TARGET_TAKEN"), "{refused:#?}");
    }
    hangar.kill().await;
    fs::remove_dir_all(hangar.site.state()).unwrap();

    hangar.site.use_state("srv/another place");
    let restored = hangar.site.run(&["restore", &file]).await;
    assert!(restored.success && restored.stderr.contains("2 sessions"), "{restored:#?}");
    let doctor = hangar.site.run(&["doctor"]).await;
    assert!(doctor.success && doctor.stdout.contains("every conversation fits"), "{doctor:#?}");
    hangar.start_again().await;

    running.ended().await.is("interrupted");
    talking.seen_by(&ada.api).say("which animal?").await;
    assert_eq!(hangar.model().asked("which animal?").await.said_by("assistant"), ["echo: remember otter"]);
    let approved = pending.now().await.decide("allow-once").await;
    assert!(approved.is("completed").text().contains("[Exit code 0]"), "{}", approved.text());
    coding.workspace = text(&hangar.get(&coding.path("")).await.expect(200)["workspace"]["path"]).into();
    assert_eq!(fs::read_link(coding.workspace.join("link-file")).unwrap(), outside);
    published(hangar.publish(&coding).await);
    let show = |file: &str| hangar.remote().git(APP, &["show", &format!("{}:{file}", coding.branch_name())]);
    assert_eq!(["new.txt", "Cargo.lock", "odd"].map(show), [&*coding.id, "edit", "a//b/"]);
    assert!(!hangar.site.path("var/state").exists());
}

/// A tar entry whose name no library has checked.
fn entry(kind: EntryType, name: &str, target: &str) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_link_name_literal(target).unwrap();
    header.set_entry_type(kind);
    header.set_size(0);
    header.set_mode(0o600);
    header.set_mtime(0);
    header.set_cksum();
    header.as_bytes().into()
}

#[tokio::test]
async fn a_damaged_or_escaping_archive_is_refused_and_leaves_nothing() {
    let mut hangar = Hangar::start().await;
    hangar.terminate().await;
    let site = &mut hangar.site;
    let whole = site.command(&["backup", "-"]).output().await.unwrap().stdout;
    let (plain, victim) = (unzip(&whole), site.folder("victim").display().to_string());
    let after = |entries: &[Vec<u8>]| zip(&[&entries.concat(), &plain[..]].concat());
    let find = |needle: &str| memchr::memmem::find(&plain, needle.as_bytes()).unwrap();
    let (mut flipped, mut bad_database) = (zip(&plain), plain.clone());
    flipped[600] ^= 1;
    bad_database[find("SQLite format 3") + 4096..][..4096].fill(0xff);
    let (file, link) =
        (|name: &str| entry(EntryType::Regular, name, ""), |name| entry(EntryType::Symlink, name, &victim));
    let archives = [
        (b"a shopping list".to_vec(), "gzip header"),
        (whole[..whole.len() - 4].to_vec(), "cannot restore"),
        (flipped, "cannot restore"),
        (zip(&plain[..find("hangar-backup.json")]), "never finished"),
        (zip(&bad_database), "database is damaged"),
        (after(&[file("workspaces/../../../../victim/file")]), "no such path"),
        (after(&[file(&format!("{victim}/file"))]), "no such path"),
        (after(&[file("runtime/program")]), "no such path"),
        (after(&[link("workspaces/ses_a/out"), file("workspaces/ses_a/out/file")]), "exists"),
        (after(&[link("workspaces/ses_a")]), "no link"),
        (after(&[entry(EntryType::Link, "workspaces/ses_a/key", "token")]), "no link"),
    ];

    site.use_state("new/state");
    for (archive, words) in archives {
        fs::write(site.path("archive"), archive).unwrap();
        let outcome = site.run(&["restore", "../archive"]).await;
        assert!(outcome.stderr.contains("BACKUP_UNUSABLE") && outcome.stderr.contains(words), "{words}: {outcome:#?}");
        assert!(!outcome.success && !site.path("new").exists() && site.files("victim").is_empty(), "{words}");
    }
    assert!(site.run(&["backup", "nothing.tar.gz"]).await.stderr.contains("has no database"));
    assert!(site.files("project").is_empty());

    fs::write(site.path("archive"), whole).unwrap();
    let mut restore = site.command(&["restore", "-"]);
    assert!(restore.stdin(fs::File::open(site.path("archive")).unwrap()).output().await.unwrap().status.success());
    hangar.start_again().await;
}
