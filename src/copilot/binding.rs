//! Whether a stored conversation may be resumed.

use std::path::Path;

use crate::config::ModelChoice;
use crate::records::Binding;

/// After one crash while resuming, a conversation gets a process to itself. After this many, it is replaced.
const MOST_RESUME_CRASHES: u32 = 3;

/// Why a turn with this home and model has to rebuild the conversation.
pub fn misfit(binding: &Binding, home: &Path, model: &ModelChoice) -> Option<&'static str> {
    if binding.home != home {
        Some("the agent's `copilotHome` changed")
    } else if binding.fingerprint != model.fingerprint() {
        Some("the provider, its address, the model, the key or the headers changed")
    } else {
        (binding.resume_crashes >= MOST_RESUME_CRASHES).then_some("resuming the conversation kept crashing the runtime")
    }
}
