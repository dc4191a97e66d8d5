//! What the real ranks may choose by themselves in place of ob1 over TCP: another PML, or `smcuda`.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::{Error, Site};
use crate::ompi::Rank;
use crate::ompi::wire::modex::{OUR_PML, PML_KEY};

const OB1_PRIORITY: i64 = 20;
const UCX_PRIORITY: i64 = 51;

/// The networks of the PML `cm`, which takes on their priority.
const MTLS: [(&str, i64); 3] = [("ofi", 25), ("psm", 30), ("psm2", 40)];

impl Site {
    /// Whether the installation and the parameters leave the real ranks another PML than ob1.
    pub fn may_choose_another_pml(&self) -> bool {
        // Of a list only the first name counts, and any other than ob1 has been refused.
        let is_named = self.params.get("pml").is_some_and(|choice| choice.first().is_some());
        let has_mtl = MTLS.iter().any(|(mtl, _)| self.uses("mtl", mtl));
        !is_named && (self.uses("pml", "ucx") || (self.uses("pml", "cm") && has_mtl))
    }

    /// Whether a host with these InfiniBand `drivers` has a network that another PML would want.
    /// libfabric's providers for plain TCP count only if the parameters choose among providers.
    pub fn has_network_for_another_pml(&self, drivers: &[String]) -> bool {
        let choices = ["mtl_ofi_provider_include", "mtl_ofi_provider_exclude"];
        let synonyms = ["opal_common_ofi_provider_include", "opal_common_ofi_provider_exclude"];
        !drivers.is_empty()
            || self.ucx_has_a_device(drivers)
            || choices.into_iter().chain(synonyms).any(|name| self.params.get(name).is_some())
    }

    /// Refuses a job whose real `rank` has chosen another PML. `published` gives its value for a
    /// key, and `drivers` are those of this host's InfiniBand devices. `Ok` may hold a doubt, for
    /// your log.
    ///
    /// As a rule only rank 0 says what it chose. Of another, we see which PMLs it has started.
    pub fn check_pml(
        &self,
        rank: Rank,
        mut published: impl FnMut(&str) -> Option<Vec<u8>>,
        drivers: &[String],
    ) -> Result<Option<String>, Error> {
        let remedy = self.params.advice("pml", "ob1");
        let refuse =
            |name: &str| Error::OtherPml { rank, name: name.into(), remedy: remedy.clone() };
        match published(PML_KEY) {
            Some(name) if name == OUR_PML => return Ok(None),
            Some(name) => return Err(refuse(String::from_utf8_lossy(&name).trim_matches('\0'))),
            None => {}
        }
        let beats_ob1 = |param: &str, default| {
            let priority = |param, default| self.params.number(param).unwrap_or(default);
            priority(param, default) > priority("pml_ob1_priority", OB1_PRIORITY)
        };
        let mut has_started = |component: &str| published(&self.series.key(component)).is_some();
        let has_ucx = has_started("pml.ucx");
        if has_ucx && self.ucx_has_a_device(drivers) && beats_ob1("pml_ucx_priority", UCX_PRIORITY)
        {
            return Err(refuse("ucx"));
        }
        for (mtl, default) in MTLS {
            if has_started(&format!("mtl.{mtl}"))
                && beats_ob1(&format!("mtl_{mtl}_priority"), default)
            {
                return Err(refuse("cm"));
            }
        }
        Ok(has_ucx.then(|| {
            format!(
                "rank {rank} has started UCX, which should lose to ob1; if the job fails, {remedy}"
            )
        }))
    }

    /// The refusal for a host where `smcuda` cannot be left out behind the back of the real `rank`:
    /// it has a GPU, or [does not wait](Self::has_async_modex) for us.
    pub fn smcuda_refusal(&self, rank: Rank) -> Error {
        Error::CudaTransport { rank, remedy: self.without("btl", "smcuda") }
    }

    /// Without one, UCX takes a priority below ob1's.
    fn ucx_has_a_device(&self, drivers: &[String]) -> bool {
        let names = ["pml_ucx_devices", "opal_common_ucx_devices", "osc_ucx_devices"];
        let patterns = names.into_iter().find_map(|name| self.params.get(name));
        let patterns = patterns.map_or("mlx*", |param| &param.value);
        let fits = |pattern: &str, driver: &str| match pattern.split_once(['*', '?', '[']) {
            Some((start, _)) => driver.starts_with(start),
            None => driver == pattern,
        };
        let release = (self.release.major, self.release.minor, self.release.patch);
        patterns == "any"
            || release == (4, 1, Some(0))
            || patterns.split(',').any(|pattern| drivers.iter().any(|driver| fits(pattern, driver)))
    }
}
