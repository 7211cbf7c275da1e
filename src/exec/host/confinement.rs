//! Has Linux's Landlock hold a command to its grants.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs};

use super::reach::Grants;
use crate::exec::Standing;

/// Linux 6.2. Before it, a confined command could still empty any file of its user.
const REQUIRED: ABI = ABI::V3;
/// Whatever part of it the kernel has is used.
const WANTED: ABI = ABI::V10;

/// What root keeps, to work in a folder that another user owns. With more, it could read any process's environment.
const FILE_CAPABILITIES: CapabilitySet =
    CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::CHOWN).union(CapabilitySet::FOWNER);

pub struct Confinement(OwnedFd);

impl Confinement {
    pub fn is_available() -> bool {
        required().and_then(Ruleset::create).is_ok()
    }

    pub fn covers_sockets() -> bool {
        required().and_then(|ruleset| ruleset.handle_access(AccessFs::ResolveUnix)?.create()).is_ok()
    }

    pub fn new(grants: &Grants, standing: Standing) -> io::Result<Self> {
        let build = || {
            let all = AccessFs::from_all(WANTED);
            let mut ruleset = required()?.set_compatibility(CompatLevel::BestEffort);
            ruleset = ruleset.handle_access(all)?.scope(Scope::from_all(WANTED))?;
            if standing == Standing::ReadOnly {
                ruleset = ruleset.handle_access(AccessNet::from_all(WANTED))?;
            }
            ruleset
                .create()?
                .add_rules(path_beneath_rules(&grants.read, AccessFs::from_read(WANTED)))?
                .add_rules(path_beneath_rules(&grants.write, all & !(AccessFs::MakeBlock | AccessFs::MakeChar)))
        };
        let descriptor: Option<OwnedFd> = build().map_err(io::Error::other)?.into();
        descriptor.map(Self).ok_or_else(|| io::ErrorKind::Unsupported.into())
    }

    /// Confines the calling process for good. It only makes system calls, so it is safe after a fork.
    pub fn enter(&self) -> io::Result<()> {
        set_no_new_privs(true)?;
        let kept = capabilities(None)?.permitted & FILE_CAPABILITIES;
        set_capabilities(
            None,
            CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
        )?;
        // SAFETY: the call takes a descriptor and flags, and touches no memory.
        match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.0.as_raw_fd(), 0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn required() -> Result<Ruleset, RulesetError> {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::from_all(REQUIRED))
}
