//! `Device::capture` and its graphs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use kernsmith::catalog::{add, copy, fill, mul};
use kernsmith::{Device, Error, Result, reduce};

use crate::support::{checked, config, cpp_device, device};

fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(matches!(error, Error::Unsupported { .. }) && error.to_string().contains(words), "{error}");
}

#[test]
fn nothing_runs_until_a_launch_and_each_launch_runs_all() {
    for device in [device(), checked()] {
        let mut x = device.upload(&[1.0f32, 2.0], [2]).unwrap();
        let mut made = None;
        let graph = device.capture(|| {
            add::assign(&mut x, 1.0)?;
            let mut total = device.zeros::<f32>([2])?;
            add::assign(&mut total, &mul(&x, &x)?)?;
            made = Some(total);
            Ok(())
        });
        let graph = graph.unwrap();
        let total = made.unwrap();
        assert_eq!([x.to_vec().unwrap(), total.to_vec().unwrap()], [[1.0, 2.0], [0.0, 0.0]]);
        for expected in [[4.0, 9.0], [9.0, 16.0]] {
            graph.launch().unwrap();
            assert_eq!(total.to_vec().unwrap(), expected);
        }
    }
}

#[test]
fn a_graph_keeps_its_tensors_and_workspaces_alive() {
    const LENGTH: usize = 1 << 20;
    let own = Device::open(&config()).unwrap();
    let ones = own.upload(&vec![1.0f32; LENGTH], [LENGTH]).unwrap();
    let mut scratch = own.zeros::<f32>([LENGTH]).unwrap();
    let mut sum = own.zeros::<f32>([]).unwrap();
    assert!(reduce::sum(&scratch).plan().unwrap().workspace_size() > 0);
    let graph = own.capture(|| {
        add::assign(&mut scratch, &ones)?;
        reduce::sum(&scratch).to(&mut sum).run()
    });
    let graph = graph.unwrap();
    drop((ones, scratch));

    // These would be given the freed memory.
    let sizes = [LENGTH, LENGTH, 64, 256, 1024];
    let others = sizes.map(|size| own.upload(&vec![7.0f32; size], [size]).unwrap());
    drop(own);
    for replay in 1..=3 {
        graph.launch().unwrap();
        assert_eq!(sum.to_vec().unwrap(), [(replay * LENGTH) as f32]);
    }
    assert!(others.iter().all(|other| other.to_vec().unwrap().iter().all(|&x| x == 7.0)));
}

#[test]
fn what_cannot_be_recorded_is_refused() {
    let x = device().zeros::<f32>([4]).unwrap();
    let empty = device().capture(|| {
        assert_refused(x.to_vec(), "download");
        assert_refused(device().upload(&[1u8], [1]), "upload");
        assert_refused(device().synchronize(), "wait");
        assert_refused(device().time(|| Result::Ok(())), "time");
        assert_refused(device().capture(|| Ok(())), "start a capture");
        #[cfg(feature = "solver")]
        if !crate::support::is_webgpu() {
            use kernsmith::solver::{Array, Solver};
            let request = Solver::new(device())?.lu(Array::new(vec![1.0f32], [1, 1])?);
            assert_refused(request.wait(), "request");
        }
        Ok(())
    });
    empty.unwrap().launch().unwrap();

    let host = Device::open(&config().device("host")).unwrap();
    let mut slice = [1.0f32];
    assert_refused(host.capture(|| add::assign(host.view_slice_mut(&mut slice)?, 1.0)), "borrowed buffer");
}

#[test]
fn a_capture_that_fails_or_panics_has_ended() {
    let mut x = device().zeros::<f32>([1]).unwrap();
    let wider = device().zeros::<f32>([2]).unwrap();
    let failed = device().capture(|| add::assign(&mut x, 1.0).and_then(|()| add::assign(&mut x, &wider)));
    assert!(matches!(failed, Err(Error::Layout(_))));
    assert!(catch_unwind(AssertUnwindSafe(|| device().capture(|| panic!("planted")))).is_err());
    add::assign(&mut x, 5.0).unwrap();
    assert_eq!(x.to_vec().unwrap(), [5.0]);
}

#[test]
fn a_graph_can_be_part_of_another() {
    let mut x = device().upload(&[1.0f32], [1]).unwrap();
    let double = device().capture(|| mul::assign(&mut x, 2.0)).unwrap();
    let outer = device().capture(|| {
        double.launch()?;
        add::assign(&mut x, 1.0)?;
        double.launch()
    });
    drop(double);
    outer.unwrap().launch().unwrap();
    assert_eq!(x.to_vec().unwrap(), [6.0]);
}

#[test]
fn other_threads_see_whole_replays_and_are_not_recorded() {
    const LENGTH: usize = 1 << 16;
    const REPLAYS: usize = 40;
    let mut x = device().zeros::<i32>([LENGTH]).unwrap();
    let graph = device().capture(|| {
        let meanwhile = thread::spawn(|| add(&device().upload(&[1], [1])?, 1)?.to_vec());
        assert_eq!(meanwhile.join().unwrap()?, [2]);
        add::assign(&mut x, 1)?;
        add::assign(&mut x, 1)
    });
    let graph = graph.unwrap();
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..REPLAYS).for_each(|_| graph.launch().unwrap()));
        }
        for _ in 0..REPLAYS {
            for seen in [x.to_vec().unwrap(), copy(&x).unwrap().to_vec().unwrap()] {
                assert!(seen[0] % 2 == 0 && seen.iter().all(|&count| count == seen[0]));
            }
        }
    });
    assert_eq!(x.to_vec().unwrap(), vec![4 * REPLAYS as i32; LENGTH]);
}

#[test]
#[cfg(all(feature = "gemm", feature = "sparse"))]
fn products_and_factorisations_are_recorded_with_their_own_workspaces() {
    use kernsmith::gemm::{Format, matmul, quantize};
    use kernsmith::linalg::lstsq;

    let [m, n, k] = [130, 64, 256];
    let w = quantize(&cpp_device().upload(&vec![0.5f32; n * k], [n, k]).unwrap()).run(Format::MXFP4).unwrap();
    let a = cpp_device().upload(&[2.0f32, 0.0, 0.0, 4.0], [2, 2]).unwrap();
    let mut input = cpp_device().zeros::<f32>([m, k]).unwrap();
    let mut y = cpp_device().zeros::<f32>([m, n]).unwrap();
    let mut fit = None;
    let graph = cpp_device().capture(|| {
        let x = quantize(&input).run(Format::MXFP8)?;
        matmul(&x, &w).to(&mut y).run()?;
        fit = Some(lstsq(&a, y.view().slice(0, ..2)?.slice(1, ..1)?).run()?);
        Ok(())
    });
    let graph = graph.unwrap();
    let fit = fit.unwrap();
    drop((w, a));
    for value in [2.0, 1.0] {
        fill::into(value, &mut input).unwrap();
        graph.launch().unwrap();
        assert_eq!(y.to_vec().unwrap(), vec![128.0 * value; m * n]);
        assert_eq!(fit.x.elements::<f32>().unwrap(), [64.0 * value, 32.0 * value]);
    }
}

#[test]
#[cfg(feature = "solver")]
fn the_solver_leaves_a_graphs_tensor_as_it_is() {
    use kernsmith::solver::{Array, Solver};

    let a = cpp_device().upload(&[4.0f32, 2.0, 2.0, 10.0], [2, 2]).unwrap();
    let mut seen = cpp_device().zeros::<f32>([2, 2]).unwrap();
    let graph = cpp_device().capture(|| copy::into(&a, &mut seen)).unwrap();
    Solver::new(cpp_device()).unwrap().lu(Array::from(a).transposed()).wait().unwrap();
    graph.launch().unwrap();
    assert_eq!(seen.to_vec().unwrap(), [4.0, 2.0, 2.0, 10.0]);
}

#[test]
#[cfg(feature = "sparse")]
fn a_sparse_solve_is_recorded_and_keeps_its_factors() {
    use kernsmith::sparse::{Analysis, Options, Pattern};

    let pattern = Pattern::csr([3, 2], &[0, 1, 2, 4], &[0, 1, 0, 1]).unwrap();
    let analysis = Analysis::new(cpp_device(), &pattern, &Options::new()).unwrap();
    let values = cpp_device().upload(&[1.0f64; 4], [4]).unwrap();
    let qr = analysis.factor(&values).run().unwrap();
    let mut b = cpp_device().upload(&[1.0f64, 2.0, 3.0], [3]).unwrap();
    let mut solution = None;
    assert_refused(cpp_device().capture(|| qr.solve(&b).map(drop)), "call `ranks` first");
    assert_eq!(qr.ranks().unwrap(), [2]);
    let graph = cpp_device().capture(|| {
        assert_refused(analysis.factor(&values).run(), "factor");
        mul::assign(&mut b, 2.0)?;
        solution = Some(qr.solve(&b)?);
        Ok(())
    });
    drop((qr, analysis, values));
    let graph = graph.unwrap();
    let solution = solution.unwrap();
    for scale in [2.0, 4.0] {
        graph.launch().unwrap();
        let x = solution.x.elements::<f64>().unwrap();
        assert!((x[0] - scale).abs() + (x[1] - 2.0 * scale).abs() < 1e-12, "{x:?}");
    }
}
