//! Elementwise kernels over every kind of layout.

use fastrand::Rng;
use kernsmith::catalog::{add, cast, copy, fill, sub};
use kernsmith::{Complex64, Device, Layout, Number, f16, op};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::strided::{self, Small, convert, indices, numbers, position};
use crate::support::{able, checked, config, cpp_device, device};

const UNTOUCHED: u8 = 127;

/// Adds two views into a third, and holds the whole output buffer to plain arithmetic. Returns the SKU's name.
fn check_add<T: Small + Number>(device: &Device, [a, b, out]: [Layout; 3]) -> String {
    let device = able(device, T::DTYPE);
    let mut rng = Rng::with_seed(7);
    let xs = numbers(&mut rng, &a);
    let ys = numbers(&mut rng, &b);
    let mut expected = vec![UNTOUCHED; out.span().end + 20];
    let upload = |numbers: &[u8]| device.upload(&convert::<T>(numbers), [numbers.len()]).unwrap();
    let x = upload(&xs);
    let y = upload(&ys);
    let mut z = upload(&expected);
    for index in indices(out.shape()) {
        expected[position(&out, &index)] = xs[position(&a, &index)] + ys[position(&b, &index)];
    }

    let x = x.view().with_layout(a).unwrap();
    let y = y.view().with_layout(b).unwrap();
    let mut target = z.view_mut().with_layout(out).unwrap();
    let sku = add::op().plan([x.into(), y.into(), (&mut target).into()]).unwrap().sku().to_string();
    add::into(x, y, target).unwrap_or_else(|error| panic!("{error}\n{a:?}\n{b:?}\n{out:?}"));
    assert!(z.to_vec().unwrap() == convert::<T>(&expected), "{sku}\n{a:?}\n{b:?}\n{out:?}");
    sku
}

fn check_random(device: &Device, seed: u64, most_elements: usize) {
    let rng = &mut Rng::with_seed(seed);
    let shape = strided::shape(rng, most_elements);
    let a = strided::readable(rng, &shape);
    let b = strided::readable(rng, &shape);
    let out = if rng.bool() { Layout::contiguous(&shape).unwrap() } else { strided::writable(rng, &shape) };
    let checks = [
        check_add::<u8>,
        check_add::<f16>,
        check_add::<f16>,
        check_add::<f32>,
        check_add::<f64>,
        check_add::<Complex64>,
    ];
    checks[rng.usize(..checks.len())](device, [strided::maybe_fixed(rng, a), b, out]);
}

pub fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn random_views_match_index_arithmetic(seed: u64) {
        check_random(device(), seed, 40_000);
    }

    #[test]
    fn random_views_are_clean_under_the_checker(seed: u64) {
        check_random(checked(), !seed, 6_000);
    }
}

fn dense(shape: &[usize]) -> Layout {
    Layout::contiguous(shape).unwrap()
}

fn transposed(rows: usize, columns: usize) -> Layout {
    dense(&[columns, rows]).permute([1, 0]).unwrap()
}

#[test]
fn each_class_of_layout_gets_its_variant() {
    let from = |start: usize| Layout::new([1500], [1], start).unwrap();
    let columns = |range| dense(&[5, 600]).slice(1, range).unwrap();
    let cases = [
        ("flat.r1", "dense+dense+dense", [dense(&[3, 8, 70]); 3]),
        ("flat-ragged.r1", "dense+dense+dense", [dense(&[3, 5, 70]); 3]),
        ("sweep.r1", "dense+dense+dense", [transposed(30, 50); 3]),
        ("sweep.r1", "dense+dense+dense", [from(3), from(11), from(19)]),
        ("sweep.r1", "dense+dense+dense", [from(0).step(0, -1).unwrap(); 3]),
        ("sweep.r1", "shifted+dense+dense", [from(1), from(0), from(0)]),
        ("sweep.r1", "strided+splat+dense", [from(0).step(0, -1).unwrap(), dense(&[]), from(0)]),
        ("sweep.r2", "aligned+splat+dense", [dense(&[200]), dense(&[9, 1]), dense(&[9, 200])]),
        ("sweep.r2", "aligned+shifted+aligned", [columns(0..296), columns(301..597), columns(8..304)]),
        ("sweep.r2.i32.v1", "dense+aligned+aligned", [dense(&[5, 299]), columns(0..299), columns(1..300)]),
        ("sweep-ragged.r2", "shifted+splat+dense", [dense(&[201]), dense(&[9, 1]), dense(&[9, 201])]),
        ("sweep-ragged.r2", "strided+splat+dense", [dense(&[21]), dense(&[90, 1]), dense(&[90, 21])]),
        ("sweep.r2.i32.v4", "aligned+splat+dense", [dense(&[100]), dense(&[90, 1]), dense(&[90, 100])]),
        ("sweep-ragged.r2", "dense+gather+dense", [dense(&[700, 3]), dense(&[3]), dense(&[700, 3])]),
        (
            "tiles.r2.i32.v8",
            "transposed+aligned+aligned",
            [transposed(72, 136), dense(&[136]), dense(&[72, 136])],
        ),
        (
            "tiles.r2.i32.v1",
            "staged+staged+aligned",
            [transposed(67, 131), transposed(67, 131), dense(&[67, 131])],
        ),
        ("tiles.r2.i32.v8", "staged+splat+aligned", [transposed(3, 2000), dense(&[3, 1]), dense(&[3, 2000])]),
    ];
    for (walk, accesses, layouts) in cases {
        for device in [device(), checked()] {
            let sku = check_add::<f16>(device, layouts);
            assert!(
                device.target() == kernsmith::Target::WEBGPU
                    || (sku.contains(walk) && sku.contains(accesses)),
                "{sku} for {layouts:?}"
            );
        }
    }
}

#[test]
fn slices_at_every_misalignment_match_a_contiguous_copy() {
    for (start, out_start) in (0..8).flat_map(|start| [(start, 0), (start, start), (start, 5)]) {
        for length in [1, 7, 9, 1100] {
            let from = |start: usize| Layout::new([length], [1], start).unwrap();
            check_add::<f16>(device(), [from(start), from(0), from(out_start)]);
            check_add::<u8>(device(), [from(2 * start + 1), from(0), from(out_start)]);
        }
    }
}

#[test]
fn rows_that_overlap_are_read_like_any_others() {
    let windows = Layout::new([300, 16], [1, 1], 0).unwrap();
    check_add::<f32>(device(), [windows, windows.step(0, -1).unwrap(), dense(&[300, 16])]);
}

#[test]
fn a_batch_of_70_000_is_computed_whole() {
    let shape = [70_000, 2, 3];
    check_add::<f32>(
        device(),
        [dense(&[70_000, 1, 3]), dense(&[2, 70_000, 1]).permute([1, 0, 2]).unwrap(), dense(&shape)],
    );
}

#[test]
fn empty_and_rank_0_tensors_broadcast() {
    let device = Device::open(&config()).unwrap();
    let sum = add(&device.zeros::<f32>([3, 0, 1]).unwrap(), &device.zeros([4]).unwrap()).unwrap();
    assert_eq!((sum.shape(), sum.to_vec().unwrap()), (&[3, 0, 4][..], vec![]));
    assert_eq!(device.loaded(), [], "nothing was launched");

    let sum = add(&device.upload(&[2], []).unwrap(), &device.upload(&[3], []).unwrap()).unwrap();
    assert_eq!((sum.shape(), sum.to_vec().unwrap()), (&[][..], vec![5]));
}

#[test]
fn assign_works_in_place_on_any_view() {
    let (rows, columns) = (70, 130);
    let values: Vec<i32> = (0..rows * columns).map(|n| n as i32).collect();
    let mut x = device().upload(&values, [rows, columns]).unwrap();
    let y = device().upload(&values, [columns, rows]).unwrap();
    sub::assign(x.view_mut().permute([1, 0]).unwrap(), &y).unwrap();
    let expected = (0..rows * columns).map(|n| values[n] - values[n % columns * rows + n / columns]);
    assert!(x.to_vec().unwrap().into_iter().eq(expected));
}

#[op]
fn spread(small: u8, large: f64, #[index] index: u64) -> (f16, u64) {
    ((small as f64 + large) as f16, index)
}

#[test]
fn operands_of_different_widths_and_the_index_follow_every_layout() {
    for seed in 0..12 {
        let rng = &mut Rng::with_seed(seed);
        let shape = strided::shape(rng, 20_000);
        let [a, b] = [(); 2].map(|()| strided::readable(rng, &shape));
        let [sums, places] = [(); 2].map(|()| strided::writable(rng, &shape));
        let xs = numbers(rng, &a);
        let ys = numbers(rng, &b);
        let x = device().upload(&xs, [xs.len()]).unwrap();
        let y = device().upload(&convert::<f64>(&ys), [ys.len()]).unwrap();
        let mut sum = device().zeros([sums.span().end]).unwrap();
        let mut place = device().zeros([places.span().end]).unwrap();
        let x = x.view().with_layout(a).unwrap();
        let y = y.view().with_layout(b).unwrap();
        spread::into(
            x,
            y,
            sum.view_mut().with_layout(sums).unwrap(),
            place.view_mut().with_layout(places).unwrap(),
        )
        .unwrap();

        let sum = sum.to_vec().unwrap();
        let place = place.to_vec().unwrap();
        for (flat, index) in indices(&shape).enumerate() {
            let expected = (f16::of(xs[position(&a, &index)] + ys[position(&b, &index)]), flat as u64);
            assert_eq!(
                (sum[position(&sums, &index)], place[position(&places, &index)]),
                expected,
                "seed {seed}, {index:?}"
            );
        }
    }
}

#[test]
fn more_than_2_to_the_32_elements_are_all_written() {
    let (rows, columns) = (65537, 65536);
    let column: Vec<u8> = (0..rows).map(|row| (row % 101 + 1) as u8).collect();
    let row: Vec<u8> = (0..columns).map(|column| (column % 103) as u8).collect();
    let sum = add(
        &cpp_device().upload(&column, [rows, 1]).unwrap(),
        &cpp_device().upload(&row, [1, columns]).unwrap(),
    )
    .unwrap();
    let expected: Vec<Vec<u8>> = (0..=101).map(|addend| row.iter().map(|n| n + addend).collect()).collect();
    // In pieces, to need the memory only once.
    for first in (0..rows).step_by(2048) {
        let piece =
            copy(sum.view().slice(0, first..rows.min(first + 2048)).unwrap()).unwrap().to_vec().unwrap();
        let wrong = piece
            .chunks(columns)
            .zip(&column[first..])
            .position(|(found, &addend)| found != expected[usize::from(addend)]);
        assert_eq!(wrong, None, "in the rows from {first}");
    }
}

#[test]
fn index_width_follows_the_span_and_not_the_count() {
    let far_apart = Layout::new([3], [(1 << 30) + 8], 0).unwrap();
    let mut buffer = cpp_device().zeros::<u8>([far_apart.span().end]).unwrap();
    for (n, value) in [3u8, 5, 7].into_iter().enumerate() {
        fill::into(value, buffer.view_mut().with_layout(far_apart.slice(0, n..=n).unwrap()).unwrap())
            .unwrap();
    }
    let view = buffer.view().with_layout(far_apart).unwrap();
    assert_eq!(cast::<_, i32>(view).unwrap().to_vec().unwrap(), [3, 5, 7]);
    assert_eq!(copy(view.step(0, -1).unwrap()).unwrap().to_vec().unwrap(), [7, 5, 3]);
}

#[test]
fn a_fixed_axis_is_a_constant_and_a_free_one_costs_no_compile() {
    let sku = |rows: usize, columns: usize| {
        check_add::<f32>(
            cpp_device(),
            [dense(&[rows, columns]).fix([1]).unwrap(), dense(&[columns]), dense(&[rows, columns])],
        )
    };
    assert_eq!(sku(5, 24), sku(900, 24));
    assert_ne!(sku(5, 24), sku(5, 28));
    assert!(sku(5, 24).contains("fixed_x24"));
}
