//! What was fixed when the job's Open MPI was built, as its `ompi_info` reports it.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

/// The components for collectives that every build has, and that a parameter can bring into play.
const STOCK_COMPONENTS: [&str; 8] =
    ["adapt", "basic", "han", "libnbc", "self", "sm", "sync", "tuned"];

/// The job's installation of Open MPI. The default is a stock build whose folders are not known.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Installation {
    /// Such as `4.1.4`.
    pub version: Option<String>,
    /// The folder of the site's parameter files, such as `/etc/openmpi`.
    #[doc(alias = "sysconfdir")]
    pub config_folder: Option<String>,
    /// The folder that has `amca-param-sets`, such as `/usr/share/openmpi`.
    #[doc(alias = "pkgdatadir")]
    pub data_folder: Option<String>,
    /// Its library folder, which may have a `libpmix` of its own.
    #[doc(alias = "libdir")]
    pub library_folder: Option<String>,
    /// Its components for collectives, such as `tuned` and `han`.
    pub collective_components: Vec<String>,
    /// Whether it has the component `op/avx`, and this processor can run that.
    pub avx_reductions: bool,
    /// Whether it was built with `--enable-debug`.
    pub debug: bool,
    /// Whether it was built with `--enable-heterogeneous`.
    pub heterogeneous: bool,
}

impl Installation {
    /// Reads what `ompi_info --all --parsable` prints. `None` is output with no version in it.
    pub fn from_ompi_info(output: &str) -> Option<Self> {
        let field = |key: &str| output.lines().find_map(|line| line.strip_prefix(key));
        let text = |key| field(key).map(|value| value.trim_matches('"').into());
        let component = |line: &str| {
            let (name, _) = line.strip_prefix("mca:coll:")?.split_once(":version:\"component:")?;
            Some(name.into())
        };
        let instructions = field("mca:op:avx:param:op_avx_capabilities:value:");
        Some(Self {
            version: Some(text("ompi:version:full:")?),
            config_folder: text("path:sysconfdir:"),
            data_folder: text("path:pkgdatadir:"),
            library_folder: text("path:libdir:"),
            collective_components: output.lines().filter_map(component).collect(),
            avx_reductions: instructions.is_some_and(|names| names.contains("AVX")),
            debug: field("option:debug:") == Some("yes"),
            heterogeneous: field("options:heterogeneous:") == Some("yes"),
        })
    }

    pub(super) fn config_file(&self, name: &str) -> Option<String> {
        self.config_folder.as_ref().map(|folder| format!("{folder}/{name}"))
    }
}

impl Default for Installation {
    fn default() -> Self {
        Self {
            version: None,
            config_folder: None,
            data_folder: None,
            library_folder: None,
            collective_components: STOCK_COMPONENTS.map(Into::into).into(),
            avx_reductions: cfg!(target_arch = "x86_64"),
            debug: false,
            heterogeneous: false,
        }
    }
}
