//! Lengths on the device, pages, and FP8.

use kernsmith::attention::attention;
use kernsmith::{DType, Device, bf16, catalog};

use super::oracle::Case;
use crate::support::{assert_reports, cpp_config};

#[test]
fn nothing_past_a_length_or_before_a_window_is_read() {
    for (queries, page_keys) in [(1, None), (140, None), (2, Some(16)), (140, Some(5))] {
        for window in [None, Some(37)] {
            let lengths = Some(vec![400, 0, 129, 1]);
            Case { lengths, page_keys, window, ..Case::new([4, 2, queries, 64], 1, 400).causal() }.check();
        }
    }
}

#[test]
fn a_cache_of_fp8_is_scaled() {
    for (dtype, cached, queries, page_keys) in
        [(DType::BF16, DType::E4M3, 1, Some(32)), (DType::F16, DType::E5M2, 70, None)]
    {
        let case =
            Case { dtype, cached, page_keys, is_interleaved: true, ..Case::new([2, 4, queries, 96], 2, 160) };
        Case { cache_scales: [0.7, 3.0], lengths: Some(vec![160, 77]), ..case.causal() }.check();
    }
}

#[test]
fn one_graph_serves_every_length_and_compiles_nothing() {
    let device = Device::open(&cpp_config()).unwrap();
    let q = device.zeros::<bf16>([1, 1, 1, 64]).unwrap();
    let counting: Vec<bf16> = (0..256 * 64).map(|i| bf16::from_f32((i / 64) as f32)).collect();
    let cache = device.upload(&counting, [1, 1, 256, 64]).unwrap();
    let mut length = device.zeros::<i32>([1]).unwrap();
    let mut out = device.zeros::<bf16>(q.shape()).unwrap();
    let step = device.capture(|| {
        catalog::add::assign(&mut length, 51)?;
        attention(&q, &cache, &cache).causal().lengths(&length).to(&mut out).run()
    });
    let (step, loaded) = (step.unwrap(), device.loaded());
    for keys in [51.0, 102.0, 153.0, 204.0, 255.0] {
        step.launch().unwrap();
        assert_eq!(out.to_vec().unwrap(), [bf16::from_f32((keys - 1.0) / 2.0); 64]);
    }
    assert_eq!(device.loaded(), loaded);
}

#[test]
fn a_bad_length_or_page_is_reported_and_not_followed() {
    let device = Device::open(&cpp_config()).unwrap();
    let cache = device.zeros::<bf16>([3, 1, 16, 64]).unwrap();
    for (length, page, expected) in
        [(33, 0, ("lengths", 33)), (-1, 0, ("lengths", -1)), (17, 3, ("pages", 3)), (32, -2, ("pages", -2))]
    {
        for queries in [1, 64] {
            let q = device.zeros::<bf16>([1, 1, queries, 64]).unwrap();
            let lengths = device.upload(&[length], [1]).unwrap();
            let table = device.upload(&[1, page], [1, 2]).unwrap();
            let outcome = attention(&q, &cache, &cache).lengths(&lengths).pages(&table).run();
            assert_reports(outcome.and_then(|_| device.synchronize()), ("attention", expected.0, expected.1));
        }
    }
}
