//! What a launcher tells each process through the environment.

use std::ops::Range;

use crate::{Error, Result};

/// The names of a launcher's variables.
struct Launcher {
    rank: &'static str,
    size: &'static str,
    /// The same two, among the ranks of this machine.
    local_rank: &'static str,
    local_size: &'static str,
}

/// A launcher that runs within another comes first: torchrun, Open MPI, MPICH and its kin, and Slurm.
const LAUNCHERS: [Launcher; 4] = [
    Launcher { rank: "RANK", size: "WORLD_SIZE", local_rank: "LOCAL_RANK", local_size: "LOCAL_WORLD_SIZE" },
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: "OMPI_COMM_WORLD_SIZE",
        local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
        local_size: "OMPI_COMM_WORLD_LOCAL_SIZE",
    },
    Launcher {
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        local_rank: "MPI_LOCALRANKID",
        local_size: "MPI_LOCALNRANKS",
    },
    Launcher {
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        local_rank: "SLURM_LOCALID",
        local_size: "SLURM_STEP_TASKS_PER_NODE",
    },
];
/// Those that tell one job from another.
const JOB_NAMES: [&str; 3] = ["TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE", "SLURM_JOB_ID"];
/// One past torchrun's usual port.
const DEFAULT_PORT: u16 = 29501;
/// A Slurm job gets one of these by its number.
const SLURM_PORTS: Range<usize> = 20_000..29_000;

/// This process's place among those that torchrun, mpirun or srun started.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct World {
    /// Its number, from 0.
    pub rank: usize,
    /// How many there are.
    pub size: usize,
    /// Its number on its machine, which is usually its GPU's.
    pub local_rank: usize,
    /// The machine of rank 0.
    pub host: String,
    /// Where rank 0 listens while the ranks meet.
    pub port: u16,
    pub(super) job: String,
    /// Whether every rank is on this machine.
    pub(super) is_all_here: bool,
}

impl World {
    /// Reads the launcher's variables.
    ///
    /// The host is `MASTER_ADDR`; else this machine, if it has all the ranks; else the first of Slurm's step. The
    /// port is `KERNSMITH_PORT`; else one past `MASTER_PORT`, which torchrun itself uses; else one from Slurm's job
    /// number, or 29501.
    pub fn from_env() -> Result<World> {
        World::from_variables(|name| std::env::var(name).ok())
    }

    /// The same, with the variables that `get` knows.
    #[doc(hidden)]
    pub fn from_variables(get: impl Fn(&str) -> Option<String>) -> Result<World> {
        let get =
            |name: &str| get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let number = |name: &'static str, end: usize, expected| {
            let parse = |value: String| value.parse().ok().filter(|&number| number < end).ok_or(value);
            get(name).map(parse).transpose().map_err(|value| Error::setting(name, value, expected))
        };
        let is_set = |launcher: &&Launcher| get(launcher.rank).is_some() && get(launcher.size).is_some();
        let launcher = LAUNCHERS.iter().find(is_set).ok_or_else(|| {
            let tried = LAUNCHERS.map(|Launcher { rank, size, .. }| format!("{rank} and {size}")).to_vec();
            Error::missing(
                "a launcher's environment",
                tried,
                "Start it by torchrun, mpirun or srun, or share a UniqueId.",
            )
        })?;

        let size = number(launcher.size, usize::MAX, "a number")?.unwrap_or(1);
        let rank = number(launcher.rank, size, "a number under that of the ranks")?.unwrap_or(0);
        let local = |name| number(name, size, "a number under that of the ranks");
        let local_rank =
            local(launcher.local_rank)?.or(local("SLURM_LOCALID").ok().flatten()).unwrap_or(rank);
        // mpirun starts its daemons in a step that rank 0 need not be in.
        let is_by_srun =
            get("SLURM_STEP_NUM_TASKS") == Some(size.to_string()) && get("OMPI_COMM_WORLD_RANK").is_none();
        let is_all_here = size == 1 || get(launcher.local_size) == Some(size.to_string());
        let host = get("MASTER_ADDR")
            .or(is_all_here.then(|| "127.0.0.1".to_owned()))
            .or_else(|| get("SLURM_STEP_NODELIST").filter(|_| is_by_srun).map(|list| first_host(&list)))
            .ok_or_else(|| Error::setting("MASTER_ADDR", String::new(), "the name of rank 0's machine"))?;
        let port = match number("KERNSMITH_PORT", 1 << 16, "a port")? {
            Some(0) => return Err(Error::setting("KERNSMITH_PORT", "0".to_owned(), "a port")),
            Some(port) => Some(port),
            None => number("MASTER_PORT", u16::MAX.into(), "a port under 65535")?.map(|port| port + 1),
        };
        let slurm_job = get("SLURM_JOB_ID").and_then(|id| id.parse::<usize>().ok());
        let port_of_job = slurm_job.map(|job| SLURM_PORTS.start + job % SLURM_PORTS.len());
        let port = port.or(port_of_job).map_or(DEFAULT_PORT, |port| port as u16);
        Ok(World {
            rank,
            size,
            local_rank,
            host,
            port,
            job: JOB_NAMES.into_iter().find_map(get).unwrap_or_default(),
            is_all_here,
        })
    }
}

/// Of a list such as `gpu[03-05,09],login`.
fn first_host(list: &str) -> String {
    let mut host = String::new();
    let mut rest = list;
    loop {
        let (plain, after) = rest.split_at(rest.find([',', '[']).unwrap_or(rest.len()));
        host += plain;
        let Some((numbers, after)) = after.strip_prefix('[').and_then(|after| after.split_once(']')) else {
            return host;
        };
        host += numbers.split([',', '-']).next().unwrap_or(numbers);
        rest = after;
    }
}
