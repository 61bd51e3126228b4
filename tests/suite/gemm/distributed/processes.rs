//! NCCL itself, between two processes on one GPU. It takes them for two machines, and goes over loopback.

use std::ffi::{c_int, c_void};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use kernsmith::Error;
use kernsmith::gemm::Format;
use kernsmith::gemm::distributed::{Communicator, Form, Options, UniqueId, World};

use super::failures::{multiply, usual};
use crate::support::cpp_device;

#[repr(C)]
struct RawId([u8; 128]);

/// A blocking communicator, as another library would have made.
fn raw(id_file: &Path, world: &World) -> *mut c_void {
    let id = RawId(std::fs::read(id_file).unwrap().try_into().unwrap());
    let mut handle = std::ptr::null_mut();
    // SAFETY: the library is loaded already, and the signature is that of nccl.h.
    let status = unsafe {
        let library = libloading::Library::new("libnccl.so.2").unwrap();
        let create = library
            .get::<unsafe extern "C" fn(&mut *mut c_void, c_int, RawId, c_int) -> c_int>("ncclCommInitRank");
        create.unwrap()(&mut handle, world.size as c_int, id, world.rank as c_int)
    };
    assert_eq!(status, 0);
    handle
}

fn be_a_rank(id_file: &Path) {
    let world = World::from_env().unwrap();
    let timeout = Duration::from_secs(12);
    let options = Options::new().timeout(timeout);
    if world.rank == 0 {
        std::fs::write(id_file, UniqueId::new().unwrap().to_bytes()).unwrap();
    }
    let mut ranks = Communicator::from_world(cpp_device(), &world, &options).unwrap();
    let outcome = multiply(&mut ranks, Form::AllReduce, Format::FP8_ROW, [6 + world.rank; 2]);
    assert!(matches!(outcome, Err(Error::Disagreement { .. })), "{outcome:?}");
    usual(&mut ranks).unwrap();

    // SAFETY: it is on this GPU, and is never destroyed.
    let mut borrowed =
        unsafe { Communicator::from_raw(cpp_device(), raw(id_file, &world), &options) }.unwrap();
    assert_eq!([borrowed.rank(), borrowed.size()], [world.rank, 2]);
    usual(&mut borrowed).unwrap();

    // A peer that lives but says nothing.
    if world.rank == 0 {
        let start = Instant::now();
        let outcome = usual(&mut ranks);
        assert!(
            matches!(outcome, Err(Error::Unreachable { .. })) && start.elapsed() >= timeout,
            "{outcome:?}"
        );
        std::fs::remove_file(id_file).unwrap();
    }
    let start = Instant::now();
    while id_file.exists() && start.elapsed() < 3 * timeout {
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn two_processes_disagree_recover_borrow_and_time_out() {
    if let Some(id_file) = std::env::var_os("ID_FILE") {
        return be_a_rank(id_file.as_ref());
    }
    let folder = tempfile::tempdir().unwrap();
    let name = std::thread::current().name().unwrap().to_owned();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let ranks = ["0", "1"].map(|rank| {
        let mut process = Command::new(std::env::current_exe().unwrap());
        process
            .args([&name, "--exact", "--include-ignored", "--nocapture"])
            .env("ID_FILE", folder.path().join("id"));
        process.envs([
            ("RANK", rank),
            ("WORLD_SIZE", "2"),
            ("MASTER_ADDR", "127.0.0.1"),
            ("KERNSMITH_PORT", &port),
        ]);
        process
            .envs([("NCCL_HOSTID", rank), ("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1")])
            .spawn()
            .unwrap()
    });
    assert_eq!(ranks.map(|mut rank| rank.wait().unwrap().success()), [true; 2]);
}
