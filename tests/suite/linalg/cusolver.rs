//! Factors move to and from cuSOLVER unchanged.

use std::ffi::c_int;

use cudarc::cusolver::DnHandle;
use cudarc::cusolver::sys::{self, cublasOperation_t as Operation, cublasSideMode_t as SideMode};
use cudarc::driver::CudaContext;
use fastrand::Rng;
use kernsmith::linalg::{Side, Transpose, geqrf, ormqr};
use kernsmith::{Device, View};

use super::oracle::*;
use super::stored::{Order, Stored};
use crate::support::cpp_config;

/// Elements of workspace, which is far more than these sizes ask for.
const WORKSPACE: c_int = 1 << 22;

fn pointer<T>(view: View) -> *mut T {
    (view.buffer_address() as usize + view.layout().offset() * view.dtype().size()) as *mut T
}

/// Calls the dtype's routine, adding the workspace and `info`.
macro_rules! call {
    ($device:expr, $dtype:expr, [$($routine:ident),*], $arguments:tt) => {{
        let work = $device.zeros_of($dtype, [WORKSPACE as usize]).unwrap();
        let info = $device.zeros::<i32>([]).unwrap();
        let mut dtypes = DTYPES.into_iter();
        $(if dtypes.next() == Some($dtype) {
            call!(@ $routine, work, info, $arguments);
        })*
        assert_eq!(info.to_vec().unwrap(), [0]);
    }};
    (@ $routine:ident, $work:ident, $info:ident, ($($argument:expr),*)) => {
        // SAFETY: the sizes are the operands' own, and all work is on the handle's stream.
        unsafe { sys::$routine($($argument),*, pointer($work.view()), WORKSPACE, pointer($info.view().into_dyn())) }
            .result()
            .unwrap()
    };
}

#[test]
#[ignore = "needs a GPU and cuSOLVER"]
fn each_library_applies_the_others_factors() {
    let stream = CudaContext::new(0).unwrap().default_stream();
    let device = Device::on_stream(stream.clone(), &cpp_config()).unwrap();
    let solver = DnHandle::new(stream).unwrap();
    let mut rng = Rng::with_seed(0);
    let handle = solver.cu();
    let leading = |stored: &Stored| stored.view(3).layout().strides()[2] as c_int;
    let shapes = [[16, 16, 16], [33, 33, 8], [65, 65, 65], [100, 600, 20], [513, 33, 8]];
    for (dtype, [m, n, other]) in DTYPES.into_iter().flat_map(|dtype| shapes.map(|shape| (dtype, shape))) {
        let store =
            |matrix: &Dense| Stored::new(&device, dtype, Order::Columns, std::slice::from_ref(matrix));
        let a = random(&mut rng, dtype, m, n);
        let k = m.min(n);
        let [mut ours, theirs] = [(); 2].map(|()| (store(&a), store(&Dense::zeros(k, 1))));
        geqrf(ours.0.view_mut(3), ours.1.view_mut(2)).run().unwrap();
        call!(
            device,
            dtype,
            [cusolverDnSgeqrf, cusolverDnDgeqrf, cusolverDnCgeqrf, cusolverDnZgeqrf],
            (
                handle,
                m as c_int,
                n as c_int,
                pointer(theirs.0.view(3)),
                leading(&theirs.0),
                pointer(theirs.1.view(2))
            )
        );
        let difference = &ours.0.download()[0] - &theirs.0.download()[0];
        check_ratio(&format!("the factors of {m} x {n}"), dtype, &difference, m, norm(&a));

        for (side, transpose) in sides_and_transposes() {
            let operation = match (transpose, is_complex(dtype)) {
                (Transpose::No, _) => Operation::CUBLAS_OP_N,
                (Transpose::Yes, false) => Operation::CUBLAS_OP_T,
                (Transpose::Conjugate, true) => Operation::CUBLAS_OP_C,
                // cuSOLVER has no such form.
                _ => continue,
            };
            let (mode, rows, columns) = match side {
                Side::Left => (SideMode::CUBLAS_SIDE_LEFT, m, other),
                Side::Right => (SideMode::CUBLAS_SIDE_RIGHT, other, m),
            };
            let c = random(&mut rng, dtype, rows, columns);
            for (factors, tau) in [&theirs, &ours] {
                let mut found = store(&c);
                let expected = store(&c);
                ormqr(side, transpose, factors.view(3), tau.view(2), found.view_mut(3)).run().unwrap();
                call!(
                    device,
                    dtype,
                    [cusolverDnSormqr, cusolverDnDormqr, cusolverDnCunmqr, cusolverDnZunmqr],
                    (
                        handle,
                        mode,
                        operation,
                        rows as c_int,
                        columns as c_int,
                        k as c_int,
                        pointer(factors.view(3)),
                        leading(factors),
                        pointer(tau.view(2)),
                        pointer(expected.view(3)),
                        leading(&expected)
                    )
                );
                let what = format!("{side:?} {transpose:?} of {m} x {n}");
                let ratio =
                    check_ratio(&what, dtype, &(&found.download()[0] - &expected.download()[0]), m, norm(&c));
                assert!(ratio < 2.0, "{what} in {dtype}: {ratio}");
            }
        }
    }
}
