//! What an op's body may look into: tables, constant arrays and structs.

use fastrand::Rng;
use kernsmith::{DType, Device, Float, Integer, Result, Row, Target, bf16, op, reduce};
use proptest::prelude::*;

use crate::jit::described;
use crate::layouts::seeded;
use crate::strided::{indices, position, writable};
use crate::support::{assert_reports, assert_says, checked, compiler, device};

#[op]
fn lookup<T: Float, I: Integer>(code: I, table: &[T]) -> T {
    table[code]
}

#[op]
fn cell(row: u8, cube: &[[[i32]]], #[index(0)] first: u64, #[index(-1)] last: u64) -> i32 {
    cube[first % cube.len()][row as usize % cube[0].len()][last % cube[0][0].len()]
}

fn check_cells(device: &Device, rng: &mut Rng) -> Result<()> {
    let sizes = [(); 3].map(|()| rng.usize(1..7));
    let shape = [rng.usize(1..5), rng.usize(1..4), rng.choice([1, 5, 16, 67]).unwrap()];
    let [cube_layout, layout] = [sizes, shape].map(|shape| writable(rng, &shape));
    let numbers: Vec<i32> = (0..cube_layout.span().end as i32).collect();
    let rows: Vec<u8> = (0..layout.span().end).map(|_| rng.u8(..)).collect();
    let cube = device.upload(&numbers, [numbers.len()])?;
    let x = device.upload(&rows, [rows.len()])?;
    let (x, cube) = (x.view().with_layout(layout)?, cube.view().with_layout(cube_layout)?);

    let plain = |at: Vec<usize>| {
        let row = usize::from(rows[position(&layout, &at)]);
        position(&cube_layout, &[at[0] % sizes[0], row % sizes[1], at[2] % sizes[2]]) as i32
    };
    let expected: Vec<i32> = indices(&shape).map(plain).collect();
    assert_eq!(cell(x, cube)?.to_vec()?, expected, "{layout:?} {cube_layout:?}");
    let sums: Vec<i64> = expected.chunks(shape[2]).map(|row| row.iter().sum::<i32>().into()).collect();
    assert_eq!(
        reduce::sum(cell::lazy(x, cube)).over([-1]).run()?.to_vec()?,
        sums,
        "{layout:?} {cube_layout:?}"
    );
    Ok(())
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn random_views_match_plain_loops(seed: u64) {
        check_cells(device(), &mut Rng::with_seed(seed))?;
        check_cells(checked(), &mut Rng::with_seed(!seed))?;
    }
}

#[test]
fn a_bad_index_reads_zero_and_is_reported() -> Result<()> {
    for device in [device(), checked()] {
        let device = device.on_new_stream()?;
        let table = device.upload(&[5.0f32, 6.0], [2])?;
        for bad in [2, -1, i64::MIN, 1 << 32] {
            let found = lookup(&device.upload(&[1, bad, 0], [3])?, &table)?;
            assert_reports(found.to_vec(), ("lookup", "table", bad));
            assert_eq!(found.to_vec()?, [6.0, 0.0, 5.0]);
        }
        let found = lookup(&device.zeros::<u8>([1])?, table.view().slice(0, ..0)?)?;
        assert_reports(found.to_vec(), ("lookup", "table", 0));
    }
    assert_eq!(lookup::scalar(1, &[5.0f32, 6.0])?, 6.0);
    assert_says(lookup::scalar(2, &[5.0f32, 6.0]), "is at 2");
    Ok(())
}

#[op]
fn guarded(code: i32, table: &[f32]) -> f32 {
    if code >= 0 && (code as u64) < table.len() { lookup(code, table) } else { -1.0 }
}

#[op]
fn shifted(code: i32, table: &[f32]) -> f32 {
    table[code - 1]
}

#[op]
fn shifted_rows(code: Row<i32>, table: &[f32]) -> f32 {
    table[code - 1].sum()
}

#[test]
fn no_index_is_reported_that_the_body_does_not_use() -> Result<()> {
    let device = device().on_new_stream()?;
    let table = device.upload(&[5.0f32, 6.0], [2])?;
    assert_eq!(guarded(&device.upload(&[-7, 1, 2], [3])?, &table)?.to_vec()?, [-1.0, 6.0, -1.0]);
    // What pads a vector or a row would be a bad index here.
    for length in [3, 1001] {
        let ones = device.upload(&vec![1; length], [length])?;
        assert_eq!(shifted(&ones, &table)?.to_vec()?, vec![5.0; length]);
        assert_eq!(reduce::sum(shifted::lazy(&ones, &table)).run()?.to_vec()?, [5.0 * length as f32]);
        assert_eq!(shifted_rows(&ones, &table)?.to_vec()?, [5.0 * length as f32]);
    }
    Ok(())
}

const LEVELS: [f32; 16] =
    [-8.0, -5.0, -3.0, -2.0, -1.0, -0.5, -0.25, 0.0, 0.1, 0.2, 0.4, 0.8, 1.5, 3.0, 6.0, 9.0];
const GRID: [[i16; 3]; 2] = [[1, 2, 3], [4, 5, 6]];
const COEFFICIENTS: [f64; 3] = [2.0, -3.0, 0.5];

#[op]
pub fn level(code: u8) -> f32 {
    LEVELS[code & 15]
}

#[op]
fn constants(n: u8, x: f64, weights: &[f64]) -> (f32, i16, f64, f64, u64) {
    let mut horner = 0.0;
    for c in COEFFICIENTS {
        horner = horner * x + c;
    }
    let mut total = 0.0;
    for weight in weights {
        total += weight;
    }
    (level(n) + lookup(n, &LEVELS), GRID[n % 2][n / 2] + GRID[1][2], horner, total, LEVELS.len())
}

#[op]
fn corner(n: u8) -> i16 {
    GRID[n][0]
}

#[op]
fn corner_of_half(n: u8) -> i16 {
    corner(n / 2)
}

#[op]
fn add_corner(total: &mut i16, n: u8) {
    use corner_of_half as looked_up;
    *total += looked_up(n);
}

#[test]
fn a_bad_index_in_a_callee_fails_on_plain_numbers() -> Result<()> {
    assert_eq!(corner_of_half::scalar(2)?, 4);
    assert_says(corner_of_half::scalar(4), "is at 2");
    let mut total = 10;
    add_corner::scalar(&mut total, 3)?;
    assert_says(add_corner::scalar(&mut total, 6), "is at 3");
    assert_eq!(total, 14);
    Ok(())
}

#[test]
fn constant_arrays_are_indexed_and_looped_over() -> Result<()> {
    let weights = [1.0, 10.0];
    assert_eq!(constants::scalar(3, 2.0, &weights)?, (-4.0, 11, 2.5, 11.0, 16));
    for device in [device(), checked()] {
        let device = device.on_new_stream()?;
        let weights = device.upload(&weights, [2])?;
        let r = constants(&device.upload(&[3u8], [1])?, 2.0, &weights)?;
        let found =
            (r.0.to_vec()?[0], r.1.to_vec()?[0], r.2.to_vec()?[0], r.3.to_vec()?[0], r.4.to_vec()?[0]);
        assert_eq!(found, (-4.0, 11, 2.5, 11.0, 16));
        let r = constants(&device.upload(&[6u8], [1])?, 2.0, &weights)?;
        assert!(matches!(r.1.to_vec(), Err(kernsmith::Error::BadIndex { index: 3, .. })));
    }
    Ok(())
}

#[test]
fn a_table_of_sixteen_entries_compiles_with_no_branches() -> Result<()> {
    #[op]
    fn plain(code: u8) -> f32 {
        (code & 15) as f32
    }
    #[op]
    fn given(code: u8, levels: &[f32]) -> f32 {
        levels[code & 15]
    }
    let codes = || described(DType::U8, &[1 << 20]);
    let branches = |op: kernsmith::Op, args: Vec<kernsmith::Arg>| -> Result<usize> {
        let sku = op.plan(args)?.sku().for_target(Target::sm(90));
        Ok(compiler().inspect(&sku)?.ptx().matches(" bra").count())
    };
    let of_any_kernel = branches(plain::op(), vec![codes()])?;
    assert_eq!(branches(level::op(), vec![codes()])?, of_any_kernel);
    assert_eq!(branches(given::op(), vec![codes(), described(DType::F32, &[16])])?, of_any_kernel);
    Ok(())
}

#[op]
fn weighted_loss<T: Float>(logits: Row<T>, label: i64, weights: &[T]) -> T {
    (logits.logsumexp() - logits[label]) * weights[label]
}

#[op]
fn rotated(x: Row<f32>, angles: &[[f32]], step: u32) -> Row<f32> {
    x * angles[step][x.positions()]
}

#[test]
fn a_row_op_reads_tables_and_its_own_rows() -> Result<()> {
    let logits = device().zeros::<bf16>([2, 4])?;
    let weights = device().upload(&[0.0, 1.0, 0.0, 2.0].map(bf16::from_f32), [4])?;
    let losses = weighted_loss(&logits, &device().upload(&[3i64, 1], [2])?, &weights)?;
    assert_eq!(losses.to_vec()?, [2.0, 1.0].map(|weight| bf16::from_f32(weight * 4f32.ln())));

    let angles = checked().upload(&[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    assert_eq!(
        rotated(&angles, &angles, &checked().upload(&[1u32, 0], [2])?)?.to_vec()?,
        [3.0, 8.0, 3.0, 8.0]
    );
    assert_eq!(rotated::scalar(&[1.0, 2.0], &[&[1.0, 2.0], &[3.0, 4.0]], 1)?, [3.0, 8.0]);
    Ok(())
}

#[test]
#[cfg(feature = "gemm")]
fn an_epilogue_reads_a_table() -> Result<()> {
    #[op]
    fn scaled(x: f32, expert: i32, scales: &[f32]) -> f32 {
        x * scales[expert] + LEVELS[expert]
    }
    for device in [device(), checked()] {
        let device = device.on_new_stream()?;
        let a = device.upload(&[bf16::ONE; 48], [3, 16])?;
        let scales = device.upload(&[1.0f32, 10.0], [2])?;
        let run = |experts: [i32; 3]| {
            let experts = device.upload(&experts, [3, 1])?;
            let call = kernsmith::gemm::matmul(&a, a.view().slice(0, ..1)?);
            call.apply(scaled::op(), [(&experts).into(), (&scales).into()])
                .run(DType::F32)?
                .typed::<f32>()?
                .to_vec()
        };
        assert_eq!(run([1, 0, 1])?, [155.0, 8.0, 155.0]);
        assert_reports(run([1, 2, 1]), ("scaled", "scales", 2));
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Decay {
    rate: f32,
    steps: i32,
    is_on: bool,
}

#[op]
fn decayed(x: f32, decay: Decay) -> f32 {
    if decay.is_on { x * decay.rate.powi(decay.steps) } else { x }
}

#[test]
fn a_structs_fields_are_numbers_that_need_no_new_kernel() -> Result<()> {
    let device = Device::open(&crate::support::config())?;
    let x = device.upload(&[8.0f32], [1])?;
    for (decay, expected) in [
        (Decay { rate: 0.5, steps: 2, is_on: true }, 2.0),
        (Decay { rate: 3.0, steps: 1, is_on: false }, 8.0),
    ] {
        assert_eq!(decayed(&x, decay)?.to_vec()?, [expected]);
        assert_eq!(decayed::scalar(8.0, decay), expected);
    }
    assert_eq!(device.loaded().len(), 1);
    assert!(decayed::op().parameters().eq(["x", "decay.is_on", "decay.rate", "decay.steps"]));
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let codes = device().zeros::<u8>([2])?;
    let mut x = device().zeros::<f32>([2, 2])?;
    assert_says(lookup(&codes, &x), "table");
    assert_says(lookup::op().call([(&codes).into(), 1.0f32.into()]), "table");
    let (table, out) = x.view_mut().reshape([4])?.split_at_mut(0, 2)?;
    lookup::into(&codes, table.view(), out)
}
