//! Sizes, masks and layouts. On Hopper, 64 queries or more take the kernel with wgmma.

use fastrand::Rng;
use kernsmith::attention::attention;
use kernsmith::{DType, bf16};

use super::oracle::Case;
use crate::support::{checked, cpp_device};

#[test]
fn every_head_size_serves_few_queries_and_many() {
    for (size, dtype) in [(64, DType::BF16), (96, DType::F16), (128, DType::BF16), (256, DType::F16)] {
        for queries in [1, 131] {
            Case { dtype, cached: dtype, ..Case::new([1, 2, queries, size], 1, 150).causal() }.check();
        }
    }
}

#[test]
fn random_shapes_masks_and_layouts_match_plain_loops() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..24 {
        let key_heads = rng.usize(1..=2);
        let queries = if rng.bool() { rng.usize(1..4) } else { rng.usize(64..270) };
        let shape = [rng.usize(1..=2), key_heads * rng.usize(1..=3), queries, 64];
        let window = rng.bool().then(|| rng.usize(1..200));
        let case = Case::new(shape, key_heads, rng.usize(1..400));
        Case { is_causal: rng.bool(), window, is_interleaved: rng.bool(), ..case }.check();
    }
}

#[test]
fn long_contexts_are_split_and_give_the_same_bits_each_time() {
    for keys in [700, 9000] {
        Case::new([1, 3, 2, 64], 1, keys).causal().check();
    }
    let elements: Vec<bf16> = (0..9000 * 64).map(|i| bf16::from_f32((i as f32).sin())).collect();
    let cache = cpp_device().upload(&elements, [1, 1, 9000, 64]).unwrap();
    let run =
        || attention(cache.view().slice(2, ..2).unwrap(), &cache, &cache).run().unwrap().to_vec().unwrap();
    assert_eq!(run(), run());
}

#[test]
#[ignore = "needs a GPU to be quick"]
fn a_block_takes_many_tiles() {
    Case::new([3, 20, 600, 128], 4, 600).causal().check();
    let lengths = Some(vec![700, 0, 333, 520]);
    Case { lengths, ..Case::new([4, 16, 520, 256], 2, 700).causal() }.check();
}

#[test]
fn a_batch_of_many_waves_takes_fewer_stages() {
    Case::new([200, 4, 1, 16], 4, 150).check();
}

#[test]
fn any_finite_scale_serves() {
    for scale in [0.0, -0.3, 1e-30, 1e9] {
        for queries in [2, 70] {
            Case { scale: Some(scale), ..Case::new([1, 1, queries, 64], 1, 90).causal() }.check();
        }
    }
}

#[test]
fn no_keys_give_zeros_and_no_queries_nothing() {
    for shape in [[1, 2, 3, 64], [1, 2, 70, 64], [0, 2, 3, 64], [1, 2, 0, 64]] {
        Case::new(shape, 1, 0).check();
    }
}

#[test]
fn views_that_are_not_aligned_give_the_same_bits() {
    let device = cpp_device();
    let elements: Vec<bf16> = (0..5 * 130).map(|i| bf16::from_f32((i as f32).sin())).collect();
    let wide = device.upload(&elements, [1, 1, 5, 130]).unwrap();
    let [shifted, stepped] =
        [wide.view().slice(3, 1..65), wide.view().slice(3, ..128).unwrap().step(3, 2)].map(Result::unwrap);
    let [q, cache] = [shifted, stepped].map(|view| kernsmith::catalog::copy(view).unwrap());
    let expected = attention(&q, &cache, &cache).run().unwrap().to_vec().unwrap();

    let mut turned = device.zeros::<bf16>([1, 1, 64, 5]).unwrap();
    attention(shifted, stepped, stepped).to(turned.view_mut().transpose(2, 3).unwrap()).run().unwrap();
    assert_eq!(turned.view().transpose(2, 3).unwrap().to_vec().unwrap(), expected);
}

#[test]
fn the_checker_finds_no_race_and_no_stray_access() {
    let case =
        Case { lengths: Some(vec![70, 0]), page_keys: Some(16), ..Case::new([2, 2, 3, 32], 1, 80).causal() };
    case.check_with(checked(), None, |score, _| score);
}
