//! How an index that a kernel finds out of range is reported.

use kernsmith::catalog::{add, fill};
use kernsmith::gemm::matmul;
use kernsmith::{DType, Device, Result, Tensor, bf16};

use crate::support::{assert_reports, checked, cpp_device};

/// Rows of ones and twos, by two experts of ones, on a stream whose reports no other test can take.
struct Layer {
    device: Device,
    x: Tensor<bf16>,
    w: Tensor<bf16>,
}

impl Layer {
    fn on(device: &Device) -> Layer {
        let device = device.on_new_stream().unwrap();
        let x = device.upload(&[[bf16::ONE; 16], [bf16::from_f32(2.0); 16]].concat(), [2, 16]).unwrap();
        let w = device.upload(&[bf16::ONE; 32], [2, 1, 16]).unwrap();
        Layer { device, x, w }
    }

    fn indices(&self, indices: &[i32]) -> Tensor<i32> {
        self.device.upload(indices, [indices.len()]).unwrap()
    }

    fn run(&self, offsets: &Tensor<i32>, rows: &Tensor<i32>) -> Result<Tensor<f32>> {
        matmul(&self.x, &self.w).grouped(offsets).gather(rows).run(DType::F32)?.typed()
    }

    fn run_on(&self, offsets: &[i32], rows: &[i32]) -> Tensor<f32> {
        self.run(&self.indices(offsets), &self.indices(rows)).unwrap()
    }
}

#[test]
fn the_next_wait_names_the_op_and_the_index_once() {
    for layer in [cpp_device(), checked()].map(Layer::on) {
        for (offsets, rows, operand, index) in [
            ([0, 1, 3], [0, 2, 1], "rows", 2),
            ([0, 1, 3], [0, -2, 1], "rows", -2),
            ([0, 1, 4], [0, 0, 1], "offsets", 4),
            ([0, 2, 1], [0, 0, 1], "offsets", 1),
            ([0, 9, 3], [0, 0, 1], "offsets", 9),
            ([-1, 1, 3], [0, 0, 1], "offsets", -1),
        ] {
            assert_reports(layer.run_on(&offsets, &rows).to_vec(), ("matmul", operand, index));
            assert_eq!(layer.run_on(&[0, 1, 3], &[1, -1, 0]).to_vec().unwrap(), [32.0, 0.0, 16.0]);
        }
    }
}

#[test]
fn every_kind_of_wait_reports_it() {
    let layer = Layer::on(cpp_device());
    let waits: [&dyn Fn() -> Result<()>; 4] = [
        &|| layer.device.synchronize(),
        &|| layer.device.upload(&[1u8], [1]).map(drop),
        &|| layer.x.to_bytes().map(drop),
        &|| layer.device.time(|| Ok(())).map(drop),
    ];
    for wait in waits {
        layer.run_on(&[0, 1, 1], &[7]);
        assert_reports(wait(), ("matmul", "rows", 7));
        wait().unwrap();
    }
}

#[test]
fn a_later_call_reports_it_after_someone_elses_wait_and_does_nothing() {
    let layer = Layer::on(cpp_device());
    let mut counter = layer.device.zeros::<i32>([1]).unwrap();
    let offsets = layer.indices(&[0, 1, 1]);
    let rows = layer.device.upload(&[4_000_000_000u32], [1]).unwrap();
    matmul(&layer.x, &layer.w).grouped(&offsets).gather(&rows).run(DType::F32).unwrap();
    layer.device.stream().iter().for_each(|stream| stream.synchronize().unwrap());
    assert_reports(add::assign(&mut counter, 1), ("matmul", "rows", 4_000_000_000));
    add::assign(&mut counter, 1).unwrap();
    assert_eq!(counter.to_vec().unwrap(), [1]);
}

#[test]
fn a_replay_reports_it_each_time() {
    let layer = Layer::on(cpp_device());
    let offsets = layer.indices(&[0, 1, 1]);
    let mut rows = layer.indices(&[0]);
    let mut y = None;
    let graph = layer.device.capture(|| layer.run(&offsets, &rows).map(|made| y = Some(made))).unwrap();
    let y = y.unwrap();
    for bad in [5, 6] {
        fill::into(bad, &mut rows).unwrap();
        graph.launch().unwrap();
        assert_reports(y.to_vec(), ("matmul", "rows", bad.into()));
        fill::into(1, &mut rows).unwrap();
        graph.launch().unwrap();
        assert_eq!(y.to_vec().unwrap(), [32.0]);
    }
}

#[test]
fn a_stream_that_uses_the_result_hears_of_it() {
    let layer = Layer::on(cpp_device());
    let mut total = cpp_device().on_new_stream().unwrap().zeros::<f32>([1, 1]).unwrap();
    add::assign(&mut total, 0.0).unwrap();
    let y = layer.run_on(&[0, 1, 1], &[7]);
    assert_reports(add::assign(&mut total, &y).and_then(|()| total.to_vec()), ("matmul", "rows", 7));
    layer.device.synchronize().unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn an_applications_own_graph_and_devices_report_it() {
    let stream = cpp_device().stream().unwrap().context().new_stream().unwrap();
    let for_one_call = || cpp_device().with_stream(stream.clone()).unwrap();
    let layer = Layer { device: for_one_call(), ..Layer::on(cpp_device()) };
    let offsets = layer.indices(&[0, 1, 1]);
    let rows = layer.indices(&[9]);
    let mut y = layer.device.zeros::<f32>([1, 1]).unwrap();
    let mut workspace = layer.device.zeros::<u8>([1 << 16]).unwrap();
    let graph = crate::support::capture(&stream, || {
        let call = matmul(&layer.x, &layer.w).grouped(&offsets).gather(&rows);
        call.to(&mut y).workspace(&mut workspace).run().unwrap();
    });
    for _ in 0..2 {
        graph.launch().unwrap();
        stream.synchronize().unwrap();
        let mut z = for_one_call().zeros::<f32>([1]).unwrap();
        assert_reports(add::assign(&mut z, 1.0), ("matmul", "rows", 9));
    }
}

#[test]
#[cfg(feature = "linalg")]
fn a_pivot_that_names_no_row_is_reported() {
    use kernsmith::linalg::{Transpose, getrs};

    for device in [cpp_device(), checked()].map(|device| device.on_new_stream().unwrap()) {
        let identity = device.upload(&[1.0f64, 0.0, 0.0, 1.0], [2, 2]).unwrap();
        for bad in [0, 3, i32::MIN] {
            let pivots = device.upload(&[1, bad], [2]).unwrap();
            let mut b = device.upload(&[5.0, 6.0], [2, 1]).unwrap();
            getrs(Transpose::No, &identity, &pivots, &mut b).run().unwrap();
            assert_reports(b.to_vec(), ("getrs", "pivots", bad.into()));
            assert_eq!(b.to_vec().unwrap(), [5.0, 6.0]);
        }
    }
}
