//! Exiting and forking while kernsmith is at work.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use kernsmith::catalog::add;
use kernsmith::{Arg, Compiler, DType, Device, Error, Layout, Op, Target};

use crate::support::{compiler, cpp_config, cpp_device, is_alone};

const STATUS: i32 = 7;

/// Runs this test in children, which end at many moments of `work`: by `exit`, or by returning from `main`.
fn end_during(work: fn(&dyn Fn())) {
    if let Ok(round) = std::env::var("ROUND") {
        let round: u64 = round.parse().unwrap();
        let (begin, begun) = mpsc::channel();
        thread::spawn(move || work(&|| _ = begin.send(())));
        begun.recv().unwrap();
        thread::sleep(Duration::from_millis(round * 37 % 300));
        if round % 2 == 1 {
            std::process::exit(STATUS);
        }
        return;
    }
    let rounds = std::env::var("EXIT_ROUNDS").map_or(10, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let folder = tempfile::tempdir().unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args([thread::current().name().unwrap(), "--exact", "--include-ignored"]);
        let output = child.env("ROUND", round.to_string()).env("TMPDIR", folder.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(round % 2 * STATUS), "round {round}: {output:?}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0, "round {round} left files");
    }
}

fn endless_ops() -> impl Iterator<Item = Op> {
    (0..).map(|number| Op::parse(&format!("sin(a) + {number}")).unwrap())
}

#[test]
fn a_process_may_end_while_nvrtc_compiles() {
    if std::env::var_os("ROUND").is_none() {
        compiler();
    }
    end_during(|begin| {
        let compiler = Compiler::new(&cpp_config().no_disk_cache());
        begin();
        for op in endless_ops() {
            let plan = op.plan([Arg::described(DType::F32, Layout::contiguous([64]).unwrap())]).unwrap();
            compiler.binary(&plan.sku().for_target(Target::sm(90))).unwrap();
        }
    });
}

#[test]
fn a_process_may_end_while_a_device_compiles_and_loads() {
    end_during(|begin| {
        let x = Device::open(&cpp_config().no_disk_cache()).unwrap().zeros::<f32>([64]).unwrap();
        begin();
        for op in endless_ops() {
            op.call([(&x).into()]).unwrap();
        }
    });
}

#[test]
#[cfg(feature = "solver")]
fn a_process_may_end_during_a_solvers_request() {
    use kernsmith::solver::{Array, Solver, Vectors};

    end_during(|begin| {
        let order = if cpp_device().stream().is_some() { 600 } else { 80 };
        let mut random = fastrand::Rng::with_seed(1);
        let a = Array::new((0..order * order).map(|_| random.f32()).collect(), [order, order]).unwrap();
        let solver = Solver::new(cpp_device()).unwrap();
        // A request's first kernels may take long to compile.
        solver.lu(Array::new(vec![1.0f32], [1, 1]).unwrap()).wait().unwrap();
        begin();
        loop {
            solver.svd(&a, Vectors::Thin).wait().unwrap();
        }
    });
}

/// Runs `work` in a forked child, which must finish it.
fn in_fork(work: impl FnOnce()) {
    const PATIENCE_SECONDS: u32 = 120;
    let mut status = 0;
    // SAFETY: the child only runs `work` and leaves, and the pointer is to a local.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(PATIENCE_SECONDS);
                libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err().into());
            }
            child => assert_eq!(libc::waitpid(child, &mut status, 0), child),
        }
    }
    assert_eq!(status, 0);
}

#[test]
fn the_host_device_works_in_a_forked_child() {
    const LENGTH: usize = 1 << 21;
    if !is_alone() {
        return;
    }
    let open = || Device::open(&cpp_config().device("host")).unwrap();
    let check = |host: &Device| {
        let ones = host.upload(&vec![1.0f32; LENGTH], [LENGTH]).unwrap();
        assert!(add(&ones, &ones).unwrap().to_vec().unwrap().iter().all(|&sum| sum == 2.0));
    };
    let inherited = open();
    check(&inherited);
    in_fork(|| {
        check(&inherited);
        check(&open());
        in_fork(|| check(&inherited));
    });
}

#[test]
fn a_child_does_not_wait_for_a_replay_of_its_parents() {
    const LENGTH: usize = 1 << 21;
    if !is_alone() {
        return;
    }
    let host = Device::open(&cpp_config().device("host")).unwrap();
    let mut x = host.zeros::<f32>([LENGTH]).unwrap();
    let graph = host.capture(|| add::assign(&mut x, 1.0)).unwrap();
    graph.launch().unwrap();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                graph.launch().unwrap();
            }
        });
        let forking = scope.spawn(|| {
            thread::sleep(Duration::from_millis(50));
            in_fork(|| graph.launch().unwrap());
        });
        let outcome = forking.join();
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
#[cfg(feature = "solver")]
fn an_inherited_solver_is_an_error_and_a_new_one_works() {
    use kernsmith::solver::{Array, Solver};

    if !is_alone() {
        return;
    }
    let host = Device::open(&cpp_config().device("host")).unwrap();
    let factor = |solver: &Solver| solver.lu(Array::new(vec![2.0f32], [1, 1]).unwrap()).wait();
    let inherited = Solver::new(&host).unwrap();
    factor(&inherited).unwrap();
    in_fork(|| {
        assert!(matches!(factor(&inherited), Err(Error::Forked { .. })));
        inherited.shutdown().wait();
        drop(inherited);
        assert_eq!(factor(&Solver::new(&host).unwrap()).unwrap().factors().to_vec().unwrap(), [2.0]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_is_an_error_in_a_forked_child() {
    if !is_alone() {
        return;
    }
    let x = add(&cpp_device().zeros::<f32>([4]).unwrap(), 1.0).unwrap();
    in_fork(|| {
        assert!(matches!(add(&x, 1.0), Err(Error::Forked { .. })));
        assert!(matches!(x.to_vec(), Err(Error::Forked { .. })));
        assert!(matches!(Device::open(&cpp_config()), Err(Error::Forked { .. })));
        drop(x);
    });
}

#[test]
fn more_than_the_host_has_is_refused_before_it_is_touched() {
    let host = Device::open(&cpp_config().device("host")).unwrap();
    let report = std::fs::read_to_string("/proc/meminfo").unwrap();
    let kibibytes = |name| {
        let line = report.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim().trim_end_matches(" kB").parse::<usize>().unwrap()
    };
    // Linux would grant this much.
    let bytes = (kibibytes("MemTotal:") + kibibytes("SwapTotal:") - 1024) << 10;
    assert!(matches!(host.zeros::<u8>([bytes]), Err(Error::OutOfMemory { .. })));
}
