//! Sets the gauges of the connections' health, from memory.

use std::collections::HashSet;

use strum::VariantArray;

use super::{Github, Selection};
use crate::metrics::METRICS;
use crate::records::{ConnectionScope, ConnectionSlot, Identity, IdentitySource, IdentityState};

impl Github {
    pub fn measure(&self) {
        let identities: Vec<_> = self.selections().iter().map(|selection| self.describe(selection)).collect();
        let (personal, shared): (Vec<_>, _) =
            identities.into_iter().partition(|it| it.source == IdentitySource::Personal);
        measure("personal", &personal);
        measure("shared", &shared);
    }

    /// Every connection in use, and every pinned profile that lacks one. Scopes that share a profile give it once.
    fn selections(&self) -> Vec<Selection> {
        let people = self.all().into_iter().filter_map(|managed| match managed.record().slot {
            ConnectionSlot::Scope(scope @ ConnectionScope::Personal(_)) => Some(scope),
            _ => None,
        });
        let shared = self.0.setup.config.now().shared_scopes();
        let mut seen = HashSet::new();
        let scopes = shared.chain(people).filter(|scope| seen.insert(self.slot(scope)));
        scopes.filter_map(|scope| self.selection(&scope)).collect()
    }
}

fn measure(scope: &'static str, identities: &[Identity]) {
    // The other two are states of the native identity, which is no connection.
    let states =
        IdentityState::VARIANTS.iter().filter(|it| !matches!(it, IdentityState::Native | IdentityState::Missing));
    for state in states {
        let count = identities.iter().filter(|identity| identity.state == *state).count();
        METRICS.github_connections.get_or_create(&[("scope", scope), ("state", state.into())]).set(count as i64);
    }
    for (refreshable, label) in [(true, "true"), (false, "false")] {
        let alive = identities.iter().filter(|identity| identity.state != IdentityState::ReconnectRequired);
        let expiries = alive.filter(|identity| identity.refreshable == refreshable).filter_map(|it| it.expires_at);
        let (family, labels) =
            (&METRICS.github_token_expiry_timestamp_seconds, [("scope", scope), ("refreshable", label)]);
        if let Some(first) = expiries.min() {
            family.get_or_create(&labels).set(first.as_second());
        } else {
            family.remove(&labels);
        }
    }
}
