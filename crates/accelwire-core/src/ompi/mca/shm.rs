//! What the parameters say of shared memory: whether the job uses it, and with which sizes.

use alloc::format;
use alloc::string::String;

use super::Site;
use crate::ompi::endpoint::shm::Config;
use crate::ompi::wire::modex::Release;

impl Site {
    /// The settings of the shared-memory transport, or `None` if the job leaves that out.
    ///
    /// Sizes of the job's count only where they are above ours, except that `fbox_size` must agree.
    /// The error says why we cannot take part though real ranks would, and how to mend that.
    pub fn shared_memory(&self, has_xpmem_device: bool) -> Result<Option<Config>, String> {
        let (params, mut config) = (&self.params, Config::default());
        let exclusivity = params.number(&self.shared_memory_param("exclusivity")).unwrap_or(65_536);
        let is_outranked = exclusivity < params.number("btl_tcp_exclusivity").unwrap_or(100);
        if is_outranked || !params.allows("btl", self.shared_memory_component()) {
            return Ok(None);
        }
        let mechanism = params.get("btl_vader_single_copy_mechanism").map(|param| &*param.value);
        let (may_use_xpmem, flag) = match self.series {
            Release::V4_1 => {
                config.single_copy = !matches!(mechanism, Some("none" | "3" | "emulated" | "4"));
                (
                    matches!(mechanism, None | Some("xpmem" | "0")),
                    ("btl_vader_single_copy_mechanism", "cma"),
                )
            }
            Release::V5_0 => {
                config.single_copy = params.allows("smsc", "cma");
                (self.uses("smsc", "xpmem"), ("smsc", "^xpmem"))
            }
        };
        if has_xpmem_device && may_use_xpmem {
            return Err(format!("Open MPI may use XPMEM here; {}", params.advice(flag.0, flag.1)));
        } else if !params.allows("shmem", "mmap") {
            return Err(format!("its segments are not files; {}", params.advice("shmem", "mmap")));
        }
        let number = |name| usize::try_from(params.number(&self.shared_memory_param(name))?).ok();
        let count = |name| u32::try_from(number(name)?).ok();
        config.release = self.series;
        config.eager_limit = config.eager_limit.max(number("eager_limit").unwrap_or(0));
        config.segment_size = config.segment_size.max(number("segment_size").unwrap_or(0));
        config.max_send_size = config.max_send_size.max(number("max_send_size").unwrap_or(0));
        config.fbox_size = number("fbox_size").unwrap_or(config.fbox_size);
        config.fbox_threshold = count("fbox_threshold").unwrap_or(config.fbox_threshold);
        config.fbox_max = count("fbox_max").unwrap_or(config.fbox_max);
        Ok(Some(config))
    }

    /// Where the job wants its segments, unless in `/dev/shm`.
    pub fn backing_directory(&self) -> Option<&str> {
        self.params.get(&self.shared_memory_param("backing_directory")).map(|param| &*param.value)
    }

    pub(super) fn shared_memory_component(&self) -> &'static str {
        // 5.0 keeps the old name as an alias.
        let mut names = self.params.get("btl").into_iter().flat_map(|btl| btl.list());
        let has_old_name = names.any(|name| name.trim_start_matches('^') == "vader");
        if self.series == Release::V4_1 || has_old_name { "vader" } else { "sm" }
    }

    fn shared_memory_param(&self, name: &str) -> String {
        let new = format!("btl_sm_{name}");
        let is_set = self.series == Release::V5_0 && self.params.get(&new).is_some();
        if is_set { new } else { format!("btl_vader_{name}") }
    }
}
