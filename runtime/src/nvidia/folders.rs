//! The places where NVIDIA's libraries and programs are usually installed.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::Tool;
use crate::config::variable;

static OWN_SITES: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names the folders that this process imports from, if it is a Python. Their packages then come first.
pub fn set_python_sites(sites: Vec<PathBuf>) {
    _ = OWN_SITES.set(sites);
}

/// Glob patterns for the folders that may hold NVIDIA's libraries or programs, likeliest first.
/// `leaf` is `lib` or `bin`.
pub(crate) fn usual_folders(leaf: &str) -> impl Iterator<Item = String> {
    let in_toolkit = move |root: String| {
        [format!("{root}/{leaf}64"), format!("{root}/{leaf}"), format!("{root}/{leaf}/x64")]
    };
    let in_site = move |site: String| format!("{site}/nvidia/*/{leaf}");
    let variables =
        |names: &'static [&str]| names.iter().filter_map(|name| variable(name)).map(|path| literal(&path));
    let path_list = |name: &str| {
        variable(name)
            .iter()
            .flat_map(env::split_paths)
            .filter(|path| path.is_absolute())
            .map(|path| literal(&path))
            .collect::<Vec<_>>()
    };

    let toolkits = variables(&["CUDA_HOME", "CUDA_PATH"]).flat_map(in_toolkit);
    let search_path = path_list(if leaf == "lib" { "LD_LIBRARY_PATH" } else { "PATH" });
    let system =
        ["/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/usr", "/usr/local"].map(str::to_owned);
    let system = system.into_iter().flat_map(in_toolkit).chain([format!("/usr/{leaf}/*-linux-gnu")]);
    let environments = variables(&["CONDA_PREFIX", "VIRTUAL_ENV"]).flat_map(move |root| {
        let sites = [format!("{root}/lib/python3*/site-packages"), format!("{root}/Lib/site-packages")];
        [format!("{root}/{leaf}"), format!("{root}/Library/{leaf}")].into_iter().chain(sites.map(in_site))
    });
    let fetched = Tool::setup_dir().map(|folder| in_site(format!("{}/*", literal(&folder))));
    // Last and lazily, as it starts a process.
    let python = std::iter::once_with(python_sites).flatten().map(in_site);
    // An error lists what was tried, and folders that are not there would bury the rest.
    let exists = |pattern: &String| glob::glob(pattern).is_ok_and(|mut folders| folders.next().is_some());
    let own_python = OWN_SITES.get().into_iter().flatten().map(|site| literal(site)).map(in_site);
    let installed =
        own_python.chain(toolkits).chain(search_path).chain(system).chain(environments).filter(exists);
    installed.chain(fetched).chain(python.filter(exists))
}

/// The folders that the Python on PATH imports from.
fn python_sites() -> Vec<String> {
    let ask =
        |python| Command::new(python).args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output().ok();
    let listing =
        ["python3", "python"].into_iter().find_map(ask).map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing)
        .lines()
        .map(Path::new)
        .filter(|site| site.is_absolute() && site.is_dir())
        .map(literal)
        .collect()
}

pub(crate) fn literal(path: &Path) -> String {
    glob::Pattern::escape(&path.to_string_lossy())
}

/// The files that match, the highest versions first.
pub(crate) fn matching(pattern: &str) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        glob::glob(pattern).into_iter().flatten().flatten().filter(|path| path.is_file()).collect();
    files.reverse();
    files
}
