//! Many tasks at once, and faults.

use std::task::{Context, Waker};
use std::time::Duration;

use fastrand::Rng;
use kernsmith::linalg::{Status, Transpose, Triangle};
use kernsmith::solver::{Array, Request, Route, Solver, Vectors};
use kernsmith::{Device, Error, Launch, kernel};

use super::{ROUTES, solver};
use crate::support::{cpp_config, cpp_device, is_alone};

const TASKS: u64 = 32;

fn assert_near(found: &Array<f64>, expected: &[f64]) {
    let found = found.to_vec().unwrap();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9),
        "{found:?}"
    );
}

/// Polls a request for a while, and walks away: before it has room, while it is queued, or while it runs.
async fn abandon<A: Send + 'static>(request: Request<A>, patience: Duration) {
    _ = tokio::time::timeout(patience, request).await;
}

/// `items` identities of this order, times `scale`.
fn identities(items: usize, order: usize, scale: f64) -> Vec<f64> {
    (0..order * order)
        .map(|i| if i % (order + 1) == 0 { scale } else { 0.0 })
        .collect::<Vec<_>>()
        .repeat(items)
}

/// One or two requests about `[[d, 1], [1, d]]`, whose eigenvalues are `d - 1` and `d + 1`. Returns how many.
async fn ask(solver: &Solver, rng: &mut Rng) -> usize {
    let d = f64::from(rng.u32(2..1000));
    let route = ROUTES[rng.usize(..2)];
    let square = |corner: f64| Array::new(vec![d, 1.0, 1.0, corner], [2, 2]).unwrap();
    let a = square(d);
    let b = Array::from(vec![d + 2.0, 1.0 + 2.0 * d]);
    match rng.usize(..10) {
        0 => {
            let lu = solver.lu(a).route(route).await.unwrap();
            assert_near(&solver.lu_solve(&lu, Transpose::No, b).route(route).await.unwrap().x, &[1.0, 2.0]);
            return 2;
        }
        1 => {
            let factor = solver.cholesky(a, Triangle::Lower).route(route).await.unwrap();
            assert_near(&solver.cholesky_solve(&factor, b).route(route).await.unwrap().x, &[1.0, 2.0]);
            return 2;
        }
        2 => assert_near(&solver.lstsq(a, b).route(route).await.unwrap().x, &[1.0, 2.0]),
        3 => {
            let length = d.hypot(1.0);
            let r = solver.qr(a, Vectors::Thin).route(route).await.unwrap().r;
            assert_near(&r, &[-length, -2.0 * d / length, 0.0, (d * d - 1.0) / length]);
        }
        4 => assert_near(&solver.svd(a, Vectors::Full).route(route).await.unwrap().s, &[d + 1.0, d - 1.0]),
        5 => {
            let found = solver.eigh(a, Triangle::Upper, Vectors::Full).route(route).await.unwrap();
            assert_near(&found.values, &[d - 1.0, d + 1.0]);
        }
        6 => {
            let found = solver.cholesky(square(-1.0), Triangle::Upper).route(route).await.unwrap();
            assert_eq!(found.statuses(), [Status::NotPositiveDefinite { at: 2 }]);
        }
        7 => assert_eq!(
            solver.svd(square(f64::NAN), Vectors::Thin).route(route).await.unwrap().statuses,
            [Status::NotFinite]
        ),
        8 => assert!(matches!(solver.lu(b).await, Err(Error::Op(_)))),
        9 if rng.u8(..20) == 0 => {
            // Either route, and a workspace that differs from one request to the next.
            let (items, order) = [(rng.usize(1..9), 3), (1, 66)][rng.usize(..2)];
            let a = Array::new(identities(items, order, d), [items, order, order]).unwrap();
            assert_near(&solver.svd(a, Vectors::Thin).await.unwrap().s, &vec![d; items * order]);
        }
        _ => {
            // Large enough that keeping them would show.
            let tensor = cpp_device().upload(&identities(1, 33, d), [33, 33]).unwrap();
            abandon(solver.lu(Array::from(tensor).transposed()), Duration::from_micros(rng.u64(..30_000)))
                .await;
        }
    }
    1
}

/// The bytes of this process that are resident, and those in use in the GPU's pool.
fn memory() -> [usize; 2] {
    use kernsmith::cudarc::driver::sys;
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse::<usize>().ok());
    let mut used = 0usize;
    if let Some(stream) = cpp_device().stream() {
        stream.context().synchronize().unwrap();
        let mut pool = std::ptr::null_mut();
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT;
        // SAFETY: the pointers are to locals, and that attribute has 64 bits.
        unsafe {
            sys::cuDeviceGetMemPool(&mut pool, stream.context().cu_device()).result().unwrap();
            sys::cuMemPoolGetAttribute(pool, attribute, (&raw mut used).cast()).result().unwrap();
        }
    }
    [resident.unwrap() << 10, used]
}

#[test]
fn ten_thousand_mixed_requests_end_well_and_memory_stays_flat() {
    if !is_alone() {
        return;
    }
    let solver = Solver::with_queue(cpp_device(), 8).unwrap();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_time().build().unwrap();
    let [warm, last] = [1_000, 10_000usize].map(|requests| {
        let start = |task| {
            let solver = solver.clone();
            let mut rng = Rng::with_seed(requests as u64 + task);
            let mut made = 0;
            runtime.spawn(async move {
                while made < requests.div_ceil(TASKS as usize) {
                    made += ask(&solver, &mut rng).await;
                }
            })
        };
        (0..TASKS)
            .map(start)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|task| runtime.block_on(task).unwrap());
        // It is answered after whatever was dropped.
        solver.lu(Array::new(vec![1.0], [1, 1]).unwrap()).wait().unwrap();
        memory()
    });
    println!("host and GPU bytes: {warm:?} when warm, and {last:?} after 10,000 more requests");
    assert!(last[0] < warm[0] + (4 << 20) && last[1] <= warm[1]);
}

#[test]
fn a_request_that_is_dropped_as_it_runs_leaves_later_ones_right() {
    let solver = solver();
    let order = 33;
    let request = |items, scale| {
        let tensor = cpp_device().upload(&identities(items, order, scale), [items, order, order]).unwrap();
        solver.cholesky(Array::from(tensor).transposed(), Triangle::Lower)
    };
    request(1, 1.0).wait().unwrap();
    for pause in [0, 20, 50, 100, 200, 1000] {
        let mut dropped = Box::pin(request(50, f64::NAN));
        _ = dropped.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        std::thread::sleep(Duration::from_micros(pause));
        drop(dropped);
        // It would be given the same memory, had that been freed too soon.
        assert_near(request(50, 4.0).wait().unwrap().factor(), &identities(50, order, 2.0));
    }
}

#[test]
fn running_out_of_memory_fails_only_that_request() {
    let solver = solver();
    for route in ROUTES {
        // Its full Q would take 8 TiB.
        let column = Array::new(vec![1.0f64; 1 << 20], [1 << 20, 1]).unwrap();
        assert!(matches!(
            solver.qr(column, Vectors::Full).route(route).wait(),
            Err(Error::OutOfMemory { .. })
        ));
        assert_near(
            &solver
                .svd(Array::new(vec![-2.0], [1, 1]).unwrap(), Vectors::Thin)
                .route(route)
                .wait()
                .unwrap()
                .s,
            &[2.0],
        );
    }
}

#[test]
fn shutting_down_answers_what_was_queued_and_refuses_the_rest() {
    let solver = solver();
    let a = Array::new(vec![4.0], [1, 1]).unwrap();
    let mut queued: Vec<_> = (0..20).map(|_| Box::pin(solver.cholesky(&a, Triangle::Lower))).collect();
    let mut context = Context::from_waker(Waker::noop());
    queued.retain_mut(|request| request.as_mut().poll(&mut context).is_pending());
    let unstarted = solver.lu(&a);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(solver.clone().shutdown());
    queued.into_iter().for_each(|request| assert_near(runtime.block_on(request).unwrap().factor(), &[2.0]));
    assert!(
        [unstarted, solver.lu(&a)].into_iter().all(|request| matches!(request.wait(), Err(Error::Closed)))
    );
}

#[test]
fn a_request_outlives_its_handle() {
    let request = solver().cholesky(Array::new(vec![9.0], [1, 1]).unwrap(), Triangle::Lower);
    assert_near(std::thread::spawn(|| request.wait()).join().unwrap().unwrap().factor(), &[3.0]);
}

#[test]
fn a_process_may_exit_as_soon_as_its_solver_is_dropped() {
    // It is a race, so several processes try.
    if (0..8).any(|_| is_alone()) {
        let request = solver().cholesky(Array::new(vec![9.0], [1, 1]).unwrap(), Triangle::Lower);
        assert_near(request.route(ROUTES[1]).wait().unwrap().factor(), &[3.0]);
    }
}

kernel! {
    unsafe fn store(x: &mut [f32], at: i64, value: f32) = "../store.cuh";
}

#[test]
#[ignore = "needs a GPU"]
fn losing_the_device_fails_every_request() {
    // The fault spoils the whole process.
    if !is_alone() {
        return;
    }
    let doomed = Device::open(&cpp_config().device("cuda")).unwrap();
    let solver = Solver::new(&doomed).unwrap();
    let a = Array::new(vec![1.0f32; 64 * 64], [64, 64]).unwrap();
    let ask = |number: usize| solver.lu(&a).route(ROUTES[number % 2]);
    (0..2).for_each(|number| drop(ask(number).wait().unwrap()));
    let mut x = doomed.zeros::<f32>([1]).unwrap();
    // SAFETY: it is not; the GPU catches the store, and this process does nothing else.
    let mut lose =
        || unsafe { store(Launch::new(1, 1), &mut x, 1 << 44, 1.0) }.and_then(|()| doomed.synchronize());
    lose_during(&mut lose, &ask);
    assert!((0..4).all(|number| matches!(ask(number).wait(), Err(Error::Cuda { .. }))));
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(solver.shutdown());
}

/// Each thread asks until it is refused, so some requests are in flight or queued when the device goes.
fn lose_during<A: Send + 'static>(
    lose: &mut dyn FnMut() -> kernsmith::Result<()>,
    ask: &(impl Fn(usize) -> Request<A> + Sync),
) {
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                let error = (thread..).find_map(|number| ask(number).wait().err()).unwrap();
                assert!(
                    matches!(error, Error::Cuda { .. } | Error::Library { library: "cuSOLVER", .. }),
                    "{error}"
                );
            });
        }
        assert!(lose().is_err());
    });
}

#[test]
#[ignore = "needs a GPU"]
fn without_cusolver_the_rest_still_works() {
    let empty = tempfile::tempdir().unwrap();
    if !crate::support::is_alone_with(&[("KERNSMITH_CUSOLVER", empty.path().as_os_str())]) {
        return;
    }
    let solver = Solver::new(&Device::open(&cpp_config().device("cuda")).unwrap()).unwrap();
    let ones =
        |rows: usize, columns: usize| Array::new(vec![1.0f64; rows * columns], [rows, columns]).unwrap();
    assert!(matches!(solver.lu(ones(65, 65)).wait(), Err(Error::Missing { what: "cuSOLVER", .. })));
    let request = solver.svd(ones(1 << 20, 4), Vectors::None);
    assert_eq!(request.plan().unwrap().route(), Route::Generated);
    assert!((request.wait().unwrap().s.to_vec().unwrap()[0] - 2048.0).abs() < 1e-6);
}
