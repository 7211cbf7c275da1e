//! Finds the compilers and interpreters that Hangar's user has installed, so that a confined command can use them.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Variables that name what a toolchain reads, each with the place under the user's home that it has by default.
const LOCATIONS: &[(&str, Option<&str>)] = &[
    ("RUSTUP_HOME", Some(".rustup")),
    ("PYENV_ROOT", Some(".pyenv")),
    ("RBENV_ROOT", Some(".rbenv")),
    ("NVM_DIR", Some(".nvm")),
    ("VOLTA_HOME", Some(".volta")),
    ("ASDF_DATA_DIR", Some(".asdf")),
    ("MISE_DATA_DIR", Some(".local/share/mise")),
    ("JAVA_HOME", None),
    ("GOROOT", None),
    ("DOTNET_ROOT", None),
    ("SSL_CERT_FILE", None),
    ("SSL_CERT_DIR", None),
    ("NODE_EXTRA_CA_CERTS", None),
    ("REQUESTS_CA_BUNDLE", None),
    ("CURL_CA_BUNDLE", None),
    ("GIT_SSL_CAINFO", None),
    ("PIP_CERT", None),
];

pub struct Toolchains {
    pub bash: Option<PathBuf>,
    /// Without relative entries, which would find programs in the workspace.
    pub path: Vec<PathBuf>,
    pub variables: Vec<(&'static str, PathBuf)>,
    pub folders: BTreeSet<PathBuf>,
}

impl Toolchains {
    pub fn find() -> Self {
        let home = env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_else(|| "/".into());
        let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let path: Vec<_> = env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
        let locate = |&(name, usual): &(&'static str, Option<&str>)| {
            let place = env::var_os(name).map(PathBuf::from).or_else(|| Some(home.join(usual?)))?;
            place.exists().then_some((name, place))
        };
        let variables: Vec<_> = LOCATIONS.iter().filter_map(locate).collect();

        let mut folders: BTreeSet<_> = path.iter().flat_map(fs::canonicalize).collect();
        let linked: Vec<_> = folders.iter().flat_map(|folder| link_targets(folder)).collect();
        let program_folders =
            folders.iter().map(PathBuf::as_path).chain(linked.iter().filter_map(|file| file.parent()));
        let installations: Vec<_> = program_folders.filter_map(|folder| installation(folder, &home)).collect();
        folders.extend(installations.into_iter().chain(linked));
        folders.extend(variables.iter().flat_map(|(_, place)| place.canonicalize()));
        folders.retain(|folder| !home.starts_with(folder));
        let bash = path.iter().map(|folder| folder.join("bash")).find(|file| is_program(file));
        Self { bash, path, variables, folders }
    }
}

/// The programs that a folder's links lead to, outside the system's own.
fn link_targets(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.flat_map(|link| link.path().canonicalize()).filter(|target| !target.starts_with("/usr") && is_program(target))
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
}

/// The rest of the toolchain that a folder of programs belongs to. A project with a `bin` folder is not one.
fn installation(programs: &Path, home: &Path) -> Option<PathBuf> {
    let prefix = programs.parent().filter(|prefix| *prefix != Path::new("/usr"))?;
    match programs.file_name().and_then(OsStr::to_str)? {
        "bin" if prefix == home.join(".local") => Some(prefix.join("lib")),
        "bin" if prefix.join("lib").is_dir() && !prefix.join(".git").exists() => Some(prefix.into()),
        "shims" => Some(prefix.into()),
        _ => None,
    }
}
