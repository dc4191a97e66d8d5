//! What was fixed when the job's Open MPI was built, as its `ompi_info` reports it.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::ompi::wire::modex::Release;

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
    /// The folder of the components that are not built in.
    #[doc(alias = "pkglibdir")]
    pub component_folder: Option<String>,
    /// Its components, such as `coll_tuned` and `btl_smcuda`.
    pub components: Vec<String>,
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
            let (name, _) = line.strip_prefix("mca:")?.split_once(":version:\"component:")?;
            Some(name.replace(':', "_"))
        };
        let instructions = field("mca:op:avx:param:op_avx_capabilities:value:");
        Some(Self {
            version: Some(text("ompi:version:full:")?),
            config_folder: text("path:sysconfdir:"),
            data_folder: text("path:pkgdatadir:"),
            library_folder: text("path:libdir:"),
            component_folder: text("path:pkglibdir:"),
            components: output.lines().filter_map(component).collect(),
            avx_reductions: instructions.is_some_and(|names| names.contains("AVX")),
            debug: field("option:debug:") == Some("yes"),
            heterogeneous: field("options:heterogeneous:") == Some("yes"),
        })
    }

    /// Adds the component in a file of the [`component_folder`](Self::component_folder), if any.
    pub fn add_component_file(&mut self, name: &str) {
        let component = name.strip_prefix("mca_").and_then(|name| name.strip_suffix(".so"));
        self.components.extend(component.map(String::from));
    }

    /// Whether it has a component, such as `tuned` of the framework `coll`.
    pub fn has(&self, framework: &str, component: &str) -> bool {
        self.components.iter().any(|name| name.split_once('_') == Some((framework, component)))
    }

    /// The series of its version, if that is one that we know.
    pub fn series(&self) -> Option<Release> {
        match self.version.as_deref()?.trim_start_matches('v').get(..4)? {
            "4.1." => Some(Release::V4_1),
            "5.0." => Some(Release::V5_0),
            _ => None,
        }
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
            component_folder: None,
            components: STOCK_COMPONENTS.map(|name| format!("coll_{name}")).into(),
            avx_reductions: cfg!(target_arch = "x86_64"),
            debug: false,
            heterogeneous: false,
        }
    }
}
