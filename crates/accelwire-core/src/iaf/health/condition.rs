//! A port's true state. The driver calls a port healthy by its link alone, even if routing sends
//! nothing over it.

use alloc::string::{String, ToString};
use core::fmt;

use crate::iaf::client::Port;
use crate::iaf::wire::{Health, PortStatus};

const NOT_ROUTED: &str = "not routed";

/// A port's health and its routing, together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortCondition {
    /// The health of its link.
    pub status: PortStatus,
    /// Whether routing uses it.
    pub routed: bool,
}

impl Port {
    /// Its health and its routing, together.
    pub fn condition(&self) -> PortCondition {
        PortCondition { status: self.status, routed: self.properties.routed }
    }
}

impl PortCondition {
    /// Whether it is healthy and routed.
    pub fn is_fit(&self) -> bool {
        self.routed && self.status.health == Health::Healthy
    }

    /// Whether it is routed, and healthy or degraded.
    pub fn carries_traffic(&self) -> bool {
        self.routed && self.is_up()
    }

    /// `not routed` for a link that is up and unused. Otherwise its health: `healthy`, `degraded`,
    /// `failed`, `off` or `unknown`.
    pub fn name(&self) -> &'static str {
        if self.is_unused() { NOT_ROUTED } else { self.health_name() }
    }

    /// In words, why it is not fit: the [causes](PortStatus::causes) of its health, then
    /// `not routed` for a link that is up and unused.
    pub fn causes(&self) -> impl Iterator<Item = String> + use<> {
        let routing = self.is_unused().then(|| NOT_ROUTED.into());
        self.status.causes().map(|cause| cause.to_string()).chain(routing)
    }

    fn is_unused(&self) -> bool {
        self.is_up() && !self.routed
    }

    fn is_up(&self) -> bool {
        matches!(self.status.health, Health::Healthy | Health::Degraded)
    }

    fn health_name(&self) -> &'static str {
        self.status.health.name().unwrap_or("unknown")
    }

    /// Shows the link's health with its causes.
    pub(crate) fn link(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            f.write_str(self.health_name())?;
            let mut causes = self.status.causes();
            let Some(first) = causes.next() else { return Ok(()) };
            write!(f, " ({first}")?;
            causes.try_for_each(|cause| write!(f, ", {cause}"))?;
            f.write_str(")")
        })
    }
}

/// Shows as "healthy", "failed (flapping)" or "not routed, although its link is healthy".
impl fmt::Display for PortCondition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_unused() {
            f.write_str("not routed, although its link is ")?;
        }
        self.link().fmt(f)
    }
}
