//! Reading git's machine-readable output.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::{Code, Problem, Result};
use crate::records::ObjectId;

pub const SUBMODULE: u32 = 0o160_000;

/// A path in a repository: any bytes but NUL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileName(pub Vec<u8>);

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub mode: u32,
    pub id: ObjectId,
}

/// A mode of 0 means that the file is absent on that side.
#[derive(Debug, PartialEq)]
pub struct Difference {
    pub name: FileName,
    pub old: Entry,
    pub new: Entry,
}

impl FileName {
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// For the commands that read names by the line.
    pub fn quoted(&self) -> String {
        let escaped: String = self.0.iter().map(|byte| format!("\\{byte:03o}")).collect();
        format!("\"{escaped}\"\n")
    }

    pub fn terminated(&self) -> impl Iterator<Item = u8> {
        self.0.iter().copied().chain([0])
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

fn unexpected() -> Problem {
    Code::GitFailed.because("git printed something unexpected")
}

pub fn id(text: &[u8]) -> Result<ObjectId> {
    String::from_utf8_lossy(text).trim().parse().map_err(|_| unexpected())
}

pub fn fields(output: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    output.split(move |byte| *byte == separator).filter(|field| !field.is_empty())
}

pub fn ids(output: &[u8]) -> Result<Vec<ObjectId>> {
    fields(output, b'\n').map(id).collect()
}

pub fn names(output: &[u8]) -> impl Iterator<Item = FileName> {
    fields(output, 0).map(|name| FileName(name.to_vec()))
}

fn mode(text: &[u8]) -> Result<u32> {
    u32::from_str_radix(String::from_utf8_lossy(text).trim_start_matches(':'), 8).map_err(|_| unexpected())
}

/// The output of `--raw -z --no-renames`.
pub fn differences(output: &[u8]) -> Result<Vec<Difference>> {
    let parts: Vec<_> = fields(output, 0).collect();
    let difference = |pair: &[&[u8]]| match (&fields(pair[0], b' ').collect::<Vec<_>>()[..], pair.get(1)) {
        ([old_mode, new_mode, old_id, new_id, _], Some(name)) => Ok(Difference {
            name: FileName(name.to_vec()),
            old: Entry { mode: mode(old_mode)?, id: id(old_id)? },
            new: Entry { mode: mode(new_mode)?, id: id(new_id)? },
        }),
        _ => Err(unexpected()),
    };
    parts.chunks(2).map(difference).collect()
}

/// The output of `ls-tree -z`.
pub fn tree(output: &[u8]) -> Result<BTreeMap<FileName, Entry>> {
    let entry = |line: &[u8]| match line.splitn(4, |byte| b" \t".contains(byte)).collect::<Vec<_>>()[..] {
        [file_mode, _, object, name] => {
            Ok((FileName(name.to_vec()), Entry { mode: mode(file_mode)?, id: id(object)? }))
        }
        _ => Err(unexpected()),
    };
    fields(output, 0).map(entry).collect()
}

/// Lines of an id and a name, as in `ls-remote` and `packed-refs`. Other lines are passed over.
pub fn refs(text: &[u8]) -> BTreeMap<String, ObjectId> {
    let entry = |line: &str| {
        let (id, name) = line.split_once([' ', '\t'])?;
        Some((name.to_owned(), id.parse().ok()?))
    };
    String::from_utf8_lossy(text).lines().filter_map(entry).collect()
}

/// The SHA-256 that a Git LFS pointer names.
pub fn lfs_pointer(blob: &[u8]) -> Option<String> {
    let rest = str::from_utf8(blob).ok()?.strip_prefix("version https://git-lfs.github.com/spec/v1")?;
    let digest = rest.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    (blob.len() < 1024 && is_hex(digest, 64)).then(|| digest.to_owned())
}

pub fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_name_survives(name in prop::collection::vec(1u8.., 1..40), object in "[0-9a-f]{40}") {
            let (name, entry) = (FileName(name), Entry { mode: 0o100_755, id: object.parse().unwrap() });
            let line = |start: String| start.bytes().chain(name.terminated()).collect::<Vec<_>>();
            let listed = tree(&line(format!("100755 blob {object}\t"))).unwrap();
            prop_assert_eq!(listed.get(&name), Some(&entry));
            let changed = differences(&line(format!(":100755 000000 {object} {object} D\0"))).unwrap();
            prop_assert_eq!(changed, [Difference { name, new: Entry { mode: 0, ..entry.clone() }, old: entry }]);
        }

        #[test]
        fn noise_is_not_taken_for_an_answer(noise in prop::collection::vec(1u8.., 1..200)) {
            prop_assert!(tree(&noise).is_err() && differences(&noise).is_err());
            prop_assert!(refs(&noise).is_empty() && lfs_pointer(&noise).is_none());
        }

        #[test]
        fn damaged_output_yields_only_ids_and_names_that_it_holds(output in crate::mutated([
            &*format!(":100644 100755 {0} {0} M\0a b\0", "ab".repeat(20)),
            &format!("100644 blob {}\ta\tb\0", "ab".repeat(20)),
            &format!("# pack-refs\n{0} refs/heads/a\n^{0}\n", "ab".repeat(20)),
            &format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 1\n", "ab".repeat(32)),
        ])) {
            let bytes = output.as_bytes();
            let changed = differences(bytes).into_iter().flatten().map(|it| (it.name.to_string(), it.new.id));
            let listed = tree(bytes).into_iter().flatten().map(|(name, entry)| (name.to_string(), entry.id));
            for (name, id) in changed.chain(listed).chain(refs(bytes)) {
                prop_assert!(output.contains(&name) && output.to_lowercase().contains(id.as_str()));
            }
            prop_assert!(lfs_pointer(bytes).is_none_or(|digest| is_hex(&digest, 64) && output.contains(&digest)));
        }
    }
}
