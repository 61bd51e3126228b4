//! Products whose rows are grouped or gathered on the device.

use std::collections::HashMap;
use std::ops::Range;

use kernsmith::gemm::{Format, Gating, Matmul, Matrix, Plan, matmul};
use kernsmith::{Arg, DType, Device, Error, Float, Layout, Target, op};
use rayon::prelude::*;

use super::gating::{joined, lopsidedly};
use super::oracle::{Data, Stored, assert_equal, floats, format, kernels, numbers, rounded};
use super::quantizing::reference;
use crate::support::{checked, cpp_device};

/// What rows in no group keep.
const UNTOUCHED: f64 = -7.5;

#[derive(Clone, Debug)]
struct Case {
    names: [&'static str; 2],
    /// The rows of `a`, N and K.
    shape: [usize; 3],
    offsets: Vec<i32>,
    picks: Option<Vec<i32>>,
    gating: Option<Gating>,
}

impl Case {
    fn new(names: [&'static str; 2], shape: [usize; 3], offsets: &[i32]) -> Case {
        Case { names, shape, offsets: offsets.to_vec(), picks: None, gating: None }
    }

    /// Some of the picks are padding.
    fn gathering(self, m: usize) -> Case {
        let mut random = fastrand::Rng::with_seed(m as u64);
        Case { picks: Some((0..m).map(|_| random.i32(-1..self.shape[0] as i32)).collect()), ..self }
    }

    fn gated(self, gating: Gating) -> Case {
        Case { gating: Some(gating), ..self }
    }

    fn m(&self) -> usize {
        self.picks.as_ref().map_or(self.shape[0], Vec::len)
    }

    fn has_bad_index(&self) -> bool {
        let is_within =
            |indices: &[i32], range: Range<i32>| indices.iter().all(|index| range.contains(index));
        let are_picks_good = self.picks.iter().all(|picks| is_within(picks, -1..self.shape[0] as i32));
        !(are_picks_good && self.offsets.is_sorted() && is_within(&self.offsets, 0..self.m() as i32 + 1))
    }

    /// Each row's group. The kernels keep within bounds by taking a bad offset as M, or as the one before.
    fn owners(&self) -> Vec<Option<usize>> {
        let bounded = |offset: &i32| usize::try_from(*offset).map_or(self.m(), |offset| offset.min(self.m()));
        let end = |group: usize| self.offsets[..=group].iter().map(bounded).max().unwrap();
        let ends: Vec<usize> = (0..self.offsets.len()).map(end).collect();
        (0..self.m()).map(|row| ends.windows(2).position(|ends| (ends[0]..ends[1]).contains(&row))).collect()
    }

    /// Every expert has its own scales, alpha and bias.
    fn check(&self, device: &Device) {
        // On a shared stream, another test could be told of its bad indices.
        let device = &device.on_new_stream().unwrap();
        let [rows, n, k] = self.shape;
        let experts = self.offsets.len() - 1;
        let mut random = fastrand::Rng::with_seed(7);
        let [a, b] = [(0, [1, rows, k]), (1, [experts, n, k])].map(|(side, shape)| {
            Stored::sample(format(self.names[side]), shape, Data::SmallIntegers, &mut random)
        });
        let alphas: Vec<f32> = (0..experts).map(|expert| [1.0, -2.0, 0.5][expert % 3]).collect();
        let biases: Vec<f64> = (0..experts * n).map(|at| (at % 11) as f64).collect();

        let owners = self.owners();
        let inputs = a.values();
        let weights = b.values();
        let mut known = HashMap::new();
        let row = |(i, owner): (usize, &Option<usize>)| {
            let expert = owner.unwrap_or(0);
            let pick = self.picks.as_ref().map_or(i, |picks| picks[i] as usize);
            let input = if pick < rows { &inputs[pick * k..][..k] } else { &[] };
            let dot = |j: usize| input.iter().zip(&weights[j * k..]).fold(0.0, |sum, (x, w)| sum + x * w);
            let sums = || {
                (expert * n..(expert + 1) * n)
                    .map(|j| f64::from(alphas[expert]) * dot(j) + biases[j])
                    .collect::<Vec<_>>()
            };
            let sums = known.entry((expert, pick)).or_insert_with(sums).clone();
            let row = self
                .gating
                .map_or(sums.clone(), |gating| joined(&sums, n, gating, |gate, up| gate + 0.25 * up));
            if owner.is_some() { rounded(DType::BF16, &row) } else { vec![UNTOUCHED; row.len()] }
        };
        let want: Vec<f64> = owners.iter().enumerate().flat_map(row).collect();

        let indices = |indices: &Vec<i32>| device.upload(indices, [indices.len()]).unwrap();
        let x = a.upload(device);
        let w = b.upload(device);
        let offsets = indices(&self.offsets);
        let picks = self.picks.as_ref().map(indices);
        let alpha = device.upload(&alphas, [experts]).unwrap();
        let bias = floats(device, DType::F32, &biases, [experts, n]);
        for kernel in kernels(device) {
            let shape = [self.m(), if self.gating.is_some() { n / 2 } else { n }];
            let mut out = floats(device, DType::BF16, &vec![UNTOUCHED; want.len()], shape);
            let call = kernel(matmul(&x, &w)).grouped(&offsets).alpha(&alpha).bias(&bias);
            let call = self.gating.into_iter().fold(picks.iter().fold(call, Matmul::gather), lopsidedly);
            call.to(&mut out).run().unwrap();
            let is_reported = matches!(device.synchronize(), Err(Error::BadIndex { .. }));
            assert_eq!(is_reported, self.has_bad_index(), "{self:?}");
            assert_equal(&numbers(&out), &want, (self.names, self.shape, &self.offsets, self.gating));
        }
    }
}

const FP8: [&str; 2] = ["fp8-vec128", "fp8-block128"];

/// Two groups of these shapes get these clusters on sm_90.
const CLUSTERED: [([&str; 2], [usize; 3], &str); 3] = [
    (["bf16", "bf16"], [2100, 256, 4096], ".c2x1."),
    (["bf16", "bf16"], [2100, 304, 4096], ".c1x2."),
    (["mxfp4", "mxfp4"], [20, 40, 12808], ".c2."),
];

fn plan_on_hopper([a, b]: [&str; 2], [m, n, k]: [usize; 3], experts: usize) -> Plan {
    let described = |name, shape: &[usize]| Matrix::described(format(name), shape).unwrap();
    let offsets = Arg::described(DType::I32, Layout::contiguous([experts + 1]).unwrap());
    let call = matmul(described(a, &[m, k]), described(b, &[experts, n, k])).grouped(offsets);
    call.to(described("bf16", &[m, n])).plan_for(Target::sm(90)).unwrap()
}

#[test]
fn groups_take_every_kind_of_cluster() {
    for (names, shape, cluster) in CLUSTERED {
        let name = plan_on_hopper(names, shape, 2).skus().last().unwrap().to_string();
        assert!(name.contains(cluster), "{name}");
    }
}

#[test]
fn many_experts_are_never_expanded() {
    let workspace = |experts, rows| {
        plan_on_hopper(["bf16", "mxfp4"], [experts * rows, 5760, 2880], experts).workspace_size()
    };
    assert!(workspace(8, 8192) > 8 * 5760 * 2880);
    assert!(workspace(8, 512) < 1 << 20 && workspace(128, 8192) < 1 << 21);
}

#[test]
fn each_expert_has_its_own_rows_and_bad_offsets_are_reported() {
    let lists: [&[i32]; 9] = [
        &[0, 17, 17, 50, 70],
        &[0, 0, 0, 70, 70],
        &[0, 1, 2, 3, 70],
        &[5, 9, 30, 30, 61],
        &[0, 0, 0, 0, 0],
        &[0, 40, 20, 45, 70],
        &[0, 10, 1000, 20, 70],
        &[0, 10, -1, i32::MIN, i32::MAX],
        &[70, 50, 30, 10, 0],
    ];
    lists.iter().for_each(|offsets| Case::new(FP8, [70, 136, 160], offsets).check(cpp_device()));
}

#[test]
fn there_may_be_more_experts_than_rows_or_threads() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut offsets: Vec<i32> = (0..=600).map(|_| random.i32(0..=40)).collect();
    offsets.sort();
    Case::new(FP8, [40, 16, 32], &offsets).check(cpp_device());
}

#[test]
fn rows_are_gathered_with_every_kind_of_scale() {
    let pairings = [FP8, ["fp8-row", "fp8-row"], ["nvfp4", "nvfp4"], ["fp8", "fp8"], ["bf16", "mxfp4"]];
    pairings.par_iter().for_each(|&names| {
        Case::new(names, [133, 24, 144], &[0, 100, 100, 150]).gathering(150).check(cpp_device());
    });
}

#[test]
#[ignore = "needs a GPU"]
fn every_kind_of_tile_is_exact() {
    let pairings = [FP8, ["fp8-vec128", "fp8-vec128"], ["bf16", "bf16"], ["mxfp8", "mxfp4"]];
    let cases = pairings.into_iter().flat_map(|names| {
        [
            Case::new(names, [90, 272, 272], &[1, 2, 35, 35, 89]),
            Case::new(names, [3001, 2080, 48], &[3, 1030, 1030, 1037, 2990]),
            Case::new(names, [500, 1056, 144], &[0, 257, 1499, 2001]).gathering(2001).gated(Gating::Halves),
            Case::new(names, [50, 272, 272], &[0, 70, 70, 99]).gathering(99).gated(Gating::Interleaved),
        ]
    });
    cases.collect::<Vec<_>>().par_iter().for_each(|case| case.check(cpp_device()));
    CLUSTERED.into_par_iter().for_each(|(names, [m, n, k], _)| {
        Case::new(names, [3, n, k], &[0, m as i32 / 2 + 3, m as i32]).gathering(m).check(cpp_device());
    });
}

#[op]
fn placed<T: Float>(x: T, by_expert: T, #[index] at: u64) -> T {
    x + by_expert + (at % 7) as T
}

#[test]
fn a_new_output_is_zero_outside_the_groups_and_has_one_tensor_scale() {
    let mut random = fastrand::Rng::with_seed(2);
    let [m, n] = [20, 32];
    let [a, b] = [[1, m, 32], [3, n, 32]]
        .map(|shape| Stored::sample(format("bf16"), shape, Data::SmallIntegers, &mut random));
    let x = a.upload(cpp_device());
    let w = b.upload(cpp_device());
    let offsets = cpp_device().upload(&[2u32, 2, 9, 18], [4]).unwrap();
    let by_expert = cpp_device().upload(&[0f32, 10.0, 20.0], [3, 1, 1]).unwrap();
    let call = matmul(&x, &w).grouped(&offsets).apply(placed::op(), [(&by_expert).into()]);
    let got = Stored::download(&call.d_scale(4.0).run_quantized(Format::NVFP4).unwrap());

    let all = a.times(&b);
    let expert = |row: usize| (2..18).contains(&row).then_some(1 + usize::from(row >= 9));
    let element = |at: usize| {
        expert(at / n).map_or(0.0, |expert| all[expert * m * n + at] + (10 * expert + at % 7) as f64)
    };
    assert_eq!(
        got,
        reference(Format::NVFP4, [1, m, n], &(0..m * n).map(element).collect::<Vec<_>>(), Some(0.25))
    );
}

#[test]
fn no_rows_no_experts_and_no_k_are_products_too() {
    Case::new(FP8, [0, 16, 32], &[0, 0, 0]).check(cpp_device());
    Case::new(["fp8-row", "fp8-row"], [133, 24, 0], &[0, 100, 100, 150]).gathering(150).check(cpp_device());
    let [x, w] = [&[3, 16][..], &[0, 4, 16]].map(|shape| cpp_device().zeros_of(DType::BF16, shape).unwrap());
    let y = matmul(&x, &w).grouped(&cpp_device().zeros::<i32>([1]).unwrap()).run(DType::F32).unwrap();
    assert_eq!(numbers(&y), [0.0; 12]);
}

#[test]
fn wild_offsets_and_picks_are_clean_under_the_checker() {
    Case::new(FP8, [5, 8, 32], &[1, 4, 2, -9, 3]).gathering(19).check(checked());
    let picks = Some(vec![0, 5, i32::MAX, i32::MIN, 4]);
    Case { picks, ..Case::new(FP8, [5, 8, 32], &[0, 5]) }.check(checked());
}
