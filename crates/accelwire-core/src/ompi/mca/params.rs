//! Gathers the MCA parameters from the environment and the files, in Open MPI's order.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::file::{self, Item};
use super::{Error, Installation, Origin, Param};
use crate::ompi::wire::modex;

/// All the MCA parameters that are set for this process.
///
/// The first of these to set a parameter wins:
///
/// 1. `openmpi-mca-params-override.conf` in the installation's `etc`.
/// 2. The environment, and so `mpirun --mca`.
/// 3. The files of `mpirun --tune`.
/// 4. `~/.openmpi/mca-params.conf`, then `openmpi-mca-params.conf` in the installation's `etc`.
///    `mca_base_param_files` names others in their place.
#[derive(Clone, Debug, Default)]
pub struct Params {
    by_name: BTreeMap<String, Param>,
    /// Each file that has text which Open MPI skips, and the first such line.
    skipped_text: BTreeMap<String, usize>,
    /// `$OMPI_VERSION`, which 5.0's `mpirun` sets.
    pub(super) version: Option<String>,
    /// `srun` has no `--mca`.
    is_under_srun: bool,
}

impl Params {
    /// Reads the parameters. `environment` is all the variables of this process. `read_file` gives
    /// a file's bytes, or `None` if it cannot be read, which Open MPI passes over too.
    #[doc(alias = "mca_base_var_cache_files")]
    pub fn read(
        environment: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        installation: &Installation,
        mut read_file: impl FnMut(&str) -> Option<Vec<u8>>,
    ) -> Self {
        let environment: BTreeMap<String, String> =
            environment.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let mut params = Self {
            version: environment.get("OMPI_VERSION").cloned(),
            is_under_srun: environment.get("PMIX_NAMESPACE").is_some_and(|it| modex::is_slurm(it)),
            ..Self::default()
        };
        for (variable, value) in &environment {
            if let Some(name) = variable.strip_prefix("OMPI_MCA_") {
                params.set(name, value, Origin::Environment);
            }
        }
        let Some(ordinary_files) = params.ordinary_files(&environment, installation) else {
            return params;
        };

        let mut files = params.tune_files(installation, &mut read_file);
        files.extend(ordinary_files.into_iter().filter_map(|path| Some((read_file(&path)?, path))));
        let from_environment = core::mem::take(&mut params.by_name);
        for (bytes, path) in files.iter().rev() {
            params.add_file(path, bytes, false);
        }
        params.by_name.extend(from_environment);
        if let Some(path) = installation.config_file("openmpi-mca-params-override.conf")
            && let Some(bytes) = read_file(&path)
        {
            params.add_file(&path, &bytes, true);
        }
        params
    }

    /// The parameter `name`, if it is set.
    pub fn get(&self, name: &str) -> Option<&Param> {
        self.by_name.get(name)
    }

    /// All that are set, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Param> {
        self.by_name.values()
    }

    /// What Open MPI reads differently from how it was probably meant, for your log.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let skipped = self.skipped_text.iter().map(|(path, line)| {
            format!("line {line} of {path:?} is not NAME = VALUE in UTF-8, so Open MPI skips it")
        });
        let affects_us = |param: &&Param| {
            ["async_", "btl", "coll", "mpi_", "pmix", "pml"]
                .iter()
                .any(|p| param.name.starts_with(p))
        };
        let misread = self.iter().filter(affects_us).filter(|param| param.pitfall().is_some());
        skipped.chain(misread.map(Param::to_string))
    }

    /// How the user of this job's launcher sets `name` to `value`, in words for an error.
    pub fn advice(&self, name: &str, value: &str) -> String {
        let (shown, value) = (name.escape_debug(), value.escape_debug());
        match self.get(name).map(|param| &param.origin) {
            Some(Origin::File { is_override: true, path, .. }) => {
                format!("set {shown} to {value} in {path:?}")
            }
            _ if self.is_under_srun => format!("set OMPI_MCA_{shown}={value} for srun"),
            _ => format!("give mpirun --mca {shown} {value}"),
        }
    }

    /// A refusal of `param`, which would work if it were `value`.
    pub(super) fn refusal(&self, param: &Param, reason: &'static str, value: &str) -> Error {
        Error::with_remedy(param, reason, self.advice(&param.name, value))
    }

    /// The parameter `name`, if it is a flag that is on.
    pub(super) fn enabled(&self, name: &str) -> Option<&Param> {
        self.get(name).filter(|param| param.flag() == Some(true))
    }

    pub(super) fn number(&self, name: &str) -> Option<i64> {
        self.get(name).map(Param::number)
    }

    /// Whether the choice of components for `framework`, such as `coll`, leaves `component` in.
    pub(super) fn allows(&self, framework: &str, component: &str) -> bool {
        self.get(framework).is_none_or(|choice| choice.allows(component))
    }

    fn set(&mut self, name: &str, value: &str, origin: Origin) {
        let name = without_project(name);
        let name = if name == "mpi_preconnect_all" { "mpi_preconnect_mpi" } else { name };
        self.by_name.insert(name.into(), Param { name: name.into(), value: value.into(), origin });
    }

    fn add_file(&mut self, path: &str, bytes: &[u8], is_override: bool) {
        file::parse(&String::from_utf8_lossy(bytes), |line, item| match item {
            Item::Setting { name, value } => {
                self.set(name, value, Origin::File { path: path.into(), line, is_override });
            }
            Item::Nonsense if self.skipped_text.contains_key(path) => {}
            Item::Nonsense => _ = self.skipped_text.insert(path.into(), line),
        });
    }

    /// The user's file and the site's, the strongest first. `None` turns off every kind of file.
    fn ordinary_files(
        &self,
        environment: &BTreeMap<String, String>,
        installation: &Installation,
    ) -> Option<Vec<String>> {
        let home = environment.get("HOME").map_or("", String::as_str);
        let listed = |param: &Param| {
            let list = match param.value.strip_prefix("~/") {
                Some(list) => format!("{home}/{list}"),
                None => param.value.clone(),
            };
            (list != "none").then(|| list.split(',').map(String::from).collect::<Vec<_>>())
        };
        let mut files = match self.get("mca_base_param_files") {
            Some(param) => listed(param)?,
            // With these two variables, 5.0's `mpirun` says that it has passed on a file's settings.
            None if environment.contains_key("OPAL_SYS_PARAMS_GIVEN") => return None,
            None => {
                let is_passed_on = environment.contains_key("OPAL_USER_PARAMS_GIVEN");
                let user = (!is_passed_on).then(|| format!("{home}/.openmpi/mca-params.conf"));
                user.into_iter()
                    .chain(installation.config_file("openmpi-mca-params.conf"))
                    .collect()
            }
        };
        // Open MPI adds the files under this older name to the others.
        if let Some(param) = self.get("mca_param_files") {
            files.extend(listed(param)?);
        }
        Some(files)
    }

    /// The bytes and path of each file of `--tune`, which 4.1's `mpirun` leaves to the ranks.
    fn tune_files(
        &self,
        installation: &Installation,
        read_file: &mut impl FnMut(&str) -> Option<Vec<u8>>,
    ) -> Vec<(Vec<u8>, String)> {
        let value = |name| self.get(name).map(|param| param.value.as_str());
        let forced = value("mca_base_param_file_path_force");
        let sets = installation.data_folder.as_deref().unwrap_or_default();
        let default_search_path = format!("{sets}/amca-param-sets:.");
        let search_path = value("mca_base_param_file_path").unwrap_or(&default_search_path);
        let find = |name: &str| {
            let paths: Vec<String> = if name.starts_with('/') {
                [name.into()].into()
            } else if name.contains('/') {
                [format!("{}/{name}", forced.unwrap_or("."))].into()
            } else {
                let folders = forced.into_iter().chain([search_path]).flat_map(|p| p.split(':'));
                folders.map(|folder| format!("{folder}/{name}")).collect()
            };
            paths.into_iter().find_map(|path| Some((read_file(&path)?, path)))
        };
        let names = self.get("mca_base_envar_file_prefix").into_iter().flat_map(Param::list);
        // If one is missing, Open MPI complains and reads none.
        names.map(find).collect::<Option<_>>().unwrap_or_default()
    }
}

/// A name may also start with that of the project which defines it.
fn without_project(name: &str) -> &str {
    let is_opal = |name: &str| ["btl", "mca_", "pmix"].iter().any(|start| name.starts_with(start));
    let in_opal = name.strip_prefix("opal_").filter(|name| is_opal(name));
    in_opal.or_else(|| name.strip_prefix("ompi_").filter(|name| !is_opal(name))).unwrap_or(name)
}
