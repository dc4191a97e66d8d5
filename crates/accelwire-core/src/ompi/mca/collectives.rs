//! Works out from the `coll` parameters how the real ranks run collectives, or that we cannot follow.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::{Error, Param, Site};
use crate::ompi::collective::{Component, Config};
use crate::ompi::wire::modex::Release;

/// The components that we follow, and the priority that Open MPI gives each.
const FOLLOWED: [(&str, i64); 4] = [("tuned", 30), ("basic", 10), ("libnbc", 10), ("self", 75)];

/// `han`'s priority in 5.0. In 4.1 it is 0.
const HAN_PRIORITY: i64 = 35;

/// A component below the priority of `basic`, which has every collective, is never used.
const BASIC_PRIORITY: i64 = 10;

/// Components that change no message of an ordinary collective, whatever their priority. `sync`
/// does if it is asked for barriers.
const HARMLESS: [&str; 6] = ["accelerator", "cuda", "ftagree", "inter", "monitoring", "sync"];

const OTHER_COMPONENT: &str = "this rank follows only the components tuned and basic";
const OTHER_ALGORITHM: &str = "this rank follows only Open MPI's default choice of algorithms";

impl Site {
    pub(super) fn configure_collectives(&self, config: &mut Config, hosts: &[u32]) {
        config.hosts = hosts.to_vec();
        if !self.has_real_ranks {
            return;
        }
        let spans_hosts = hosts.iter().any(|host| Some(host) != hosts.first());
        config.release = self.release;
        config.component =
            if self.uses("coll", "tuned") { Component::Tuned } else { Component::Basic };
        config.avx_reductions = self.installation.avx_reductions
            && self.params.allows("op", "avx")
            && self.params.get("op_avx_support").is_none_or(|flags| flags.value.trim() != "0");
        config.han = self.uses_han() && spans_hosts;
        config.coll_cuda = self.uses("coll", "cuda");

        let mut settings = self.params.iter().filter(|param| param.name.starts_with("coll"));
        let refused = settings.find_map(|param| self.check(param, config).err());
        config.refusal = refused.map(|error| error.to_string()).or_else(|| self.hcoll_refusal());
    }

    fn uses_han(&self) -> bool {
        let priority = self.params.number("coll_han_priority").unwrap_or(self.han_priority());
        self.uses("coll", "han") && priority >= BASIC_PRIORITY
    }

    fn han_priority(&self) -> i64 {
        if self.series == Release::V4_1 { 0 } else { HAN_PRIORITY }
    }

    /// Refuses a parameter that makes the real ranks send other messages than we would.
    fn check(&self, param: &Param, config: &Config) -> Result<(), Error> {
        if param.name == "coll" {
            return self.check_choice(param);
        }
        let parts = param.name.strip_prefix("coll_").and_then(|name| name.split_once('_'));
        let Some((component, setting)) = parts else { return Ok(()) };
        if !self.uses("coll", component) {
            return Ok(());
        }
        let number = param.number();
        let refuse = |reason, value| Err(self.params.refusal(param, reason, value));
        match (component, setting) {
            // `ucc` is off until it is enabled, whatever its priority.
            ("ucc", "priority") => Ok(()),
            (_, "priority") => self.check_priority(param, component),
            ("tuned", "use_dynamic_rules") if param.flag() == Some(true) => {
                Err(self.refuse_dynamic_rules(param))
            }
            ("tuned", "bcast_algorithm_knomial_radix") if number != 4 => {
                refuse(OTHER_ALGORITHM, "4")
            }
            ("basic", "crossover") if number != 4 && config.component == Component::Basic => {
                refuse(OTHER_ALGORITHM, "4")
            }
            ("libnbc", _)
                if setting.ends_with("_algorithm") && !matches!(&*param.value, "0" | "ignore") =>
            {
                refuse(OTHER_ALGORITHM, "0")
            }
            ("libnbc", "ibcast_skip_dt_decision") if param.flag() == Some(false) => {
                refuse(OTHER_ALGORITHM, "1")
            }
            ("sync", "barrier_before" | "barrier_after") if number != 0 => {
                refuse("this rank adds no barriers of its own", "0")
            }
            ("ucc", "enable") if number != 0 => refuse(OTHER_COMPONENT, "0"),
            ("han", _) if config.han && setting != "verbose" => Err(Error::with_remedy(
                param,
                "this rank follows only han's defaults",
                self.without("coll", "han"),
            )),
            _ => Ok(()),
        }
    }

    /// Checks `--mca coll LIST`. One that only leaves components out brings in nothing new.
    fn check_choice(&self, choice: &Param) -> Result<(), Error> {
        let is_known = |name: &str| {
            name == "han" || HARMLESS.contains(&name) || FOLLOWED.iter().any(|each| each.0 == name)
        };
        let adds_another = !choice.value.starts_with('^') && !choice.list().all(is_known);
        if adds_another || !choice.allows("basic") || !choice.allows("libnbc") {
            return Err(self.params.refusal(choice, OTHER_COMPONENT, "tuned,basic,libnbc,self"));
        }
        Ok(())
    }

    fn check_priority(&self, param: &Param, component: &str) -> Result<(), Error> {
        let priority = param.number();
        match FOLLOWED.iter().find(|each| each.0 == component) {
            Some(&(_, default)) if priority == default => Ok(()),
            Some((_, default)) => Err(self.params.refusal(
                param,
                "this rank follows only the default order of components",
                &default.to_string(),
            )),
            None if priority < BASIC_PRIORITY || HARMLESS.contains(&component) => Ok(()),
            None if component == "han"
                && self.series != Release::V4_1
                && priority >= HAN_PRIORITY =>
            {
                Ok(())
            }
            None => Err(self.params.refusal(param, OTHER_COMPONENT, "0")),
        }
    }

    /// Names the forced algorithms too, which do nothing without `coll_tuned_use_dynamic_rules`.
    fn refuse_dynamic_rules(&self, switch: &Param) -> Error {
        let is_rule = |name: &&str| {
            name.starts_with("coll_tuned_")
                && (name.ends_with("_algorithm") || name.ends_with("_filename"))
        };
        let rules: Vec<_> = self.params.iter().map(|param| &*param.name).filter(is_rule).collect();
        let mut error = self.params.refusal(switch, OTHER_ALGORITHM, "0");
        if let (Error::Refused { remedy, .. }, false) = (&mut error, rules.is_empty()) {
            *remedy += &format!(", which turns off {}", rules.join(" and ").escape_debug());
        }
        error
    }

    /// `hcoll` is the one foreign component that takes over with no parameter set.
    fn hcoll_refusal(&self) -> Option<String> {
        let is_on = self.params.number("coll_hcoll_enable") != Some(0)
            && self.params.number("coll_hcoll_priority").is_none_or(|p| p >= BASIC_PRIORITY);
        (self.uses("coll", "hcoll") && is_on).then(|| {
            format!(
                "this Open MPI has hcoll, but {OTHER_COMPONENT}; {}",
                self.without("coll", "hcoll")
            )
        })
    }
}
