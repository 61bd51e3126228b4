use kernsmith::Result;
use kernsmith::gemm::distributed::World;

fn world(variables: &str) -> Result<World> {
    let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
    World::from_variables(|wanted| {
        pairs().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_owned())
    })
}

#[test]
fn each_launchers_variables_are_read() {
    let slurm = "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=16 SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=4(x4) SLURM_JOB_ID=9007";
    let open_mpi = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=1";
    for (variables, expected) in [
        (
            format!("RANK=3 WORLD_SIZE=8 LOCAL_RANK=2 MASTER_ADDR=head MASTER_PORT=1234 {slurm}"),
            "3/8 2 head:1235",
        ),
        (format!("{open_mpi} OMPI_COMM_WORLD_LOCAL_SIZE=2"), "1/2 1 127.0.0.1:29501"),
        (format!("{open_mpi} MASTER_ADDR=::1 MASTER_PORT=1 KERNSMITH_PORT=77"), "1/2 1 ::1:77"),
        ("PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=2 MPI_LOCALNRANKS=3".to_owned(), "2/3 2 127.0.0.1:29501"),
        (format!("{slurm} SLURM_STEP_NODELIST=gpu[03-05,09],login"), "5/16 1 gpu03:20007"),
        (
            format!("{slurm} PMI_RANK=5 PMI_SIZE=16 SLURM_STEP_NODELIST=r[1,2]n[7-8]-ib"),
            "5/16 1 r1n7-ib:20007",
        ),
        (format!("{slurm} SLURM_STEP_NODELIST=a,b[1-2]"), "5/16 1 a:20007"),
    ] {
        let World { rank, size, local_rank, host, port, .. } = world(&variables).unwrap();
        assert_eq!(format!("{rank}/{size} {local_rank} {host}:{port}"), expected);
    }
    for (variables, words) in [
        ("SLURM_PROCID=0 SLURM_NTASKS=4", "RANK and WORLD_SIZE"),
        ("RANK=2 WORLD_SIZE=2", "RANK is `2`"),
        ("RANK=0 WORLD_SIZE=two", "WORLD_SIZE is `two`"),
        ("RANK=0 WORLD_SIZE=1 MASTER_PORT=65535", "MASTER_PORT"),
        (&format!("{open_mpi} {slurm} SLURM_STEP_NODELIST=n2"), "MASTER_ADDR"),
        ("RANK=0 WORLD_SIZE=1 KERNSMITH_PORT=0", "KERNSMITH_PORT"),
    ] {
        let message = world(variables).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
