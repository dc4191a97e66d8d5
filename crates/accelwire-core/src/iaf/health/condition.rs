//! A port's true state. The driver calls a port healthy by its link alone, even if routing sends
//! nothing over it.

use alloc::string::{String, ToString};
use core::fmt;

use crate::iaf::client::Port;
use crate::iaf::wire::{Health, PortStatus};

/// A port's health and its routing, together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortCondition {
    /// The health of its link.
    pub status: PortStatus,
    /// Whether routing uses it.
    pub routed: bool,
    /// Whether routing is known to be forbidden to use it, as after the first step of a
    /// `take_down`. If it is still routed, the next sweep ends that.
    pub barred: bool,
}

impl Port {
    /// Its health and its routing, together.
    pub fn condition(&self) -> PortCondition {
        let barred = self.usage == Some(false);
        PortCondition { status: self.status, routed: self.properties.routed, barred }
    }
}

impl PortCondition {
    /// Whether it is healthy and routed, and will stay in routing.
    pub fn is_fit(&self) -> bool {
        self.routed && !self.barred && self.status.health == Health::Healthy
    }

    /// Whether it is routed, and healthy or degraded.
    pub fn carries_traffic(&self) -> bool {
        self.routed && self.is_up()
    }

    /// For a link that is up: `not routed`, or `barred from routing` until the next sweep.
    /// Otherwise its health: `healthy`, `degraded`, `failed`, `off` or `unknown`.
    pub fn name(&self) -> &'static str {
        self.routing_fault().unwrap_or(self.health_name())
    }

    /// In words, why it is not fit: the [causes](PortStatus::causes) of its health, then what
    /// is wrong with its routing.
    pub fn causes(&self) -> impl Iterator<Item = String> + use<> {
        let routing = self.routing_fault().map(String::from);
        self.status.causes().map(|cause| cause.to_string()).chain(routing)
    }

    fn routing_fault(&self) -> Option<&'static str> {
        match (self.is_up(), self.routed, self.barred) {
            (true, false, _) => Some("not routed"),
            (true, true, true) => Some("barred from routing"),
            _ => None,
        }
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
        if let Some(fault) = self.routing_fault() {
            write!(f, "{fault}, although its link is ")?;
        }
        self.link().fmt(f)
    }
}
