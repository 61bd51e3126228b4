//! WebGPU beside CUDA on one GPU, as Markdown tables: `cargo run --release --example webgpu -- [SECTION]...`
//!
//! WebGPU has no events to time with, so both are timed by the clock, over enough calls to hide the last wait.

use std::time::{Duration, Instant};

use kernsmith::catalog::{add, cumsum, layer_norm, mul, rms_norm, softmax};
use kernsmith::linalg::Status;
use kernsmith::sparse::{Analysis, Options, Pattern};
use kernsmith::{Config, DType, Device, Element, Result, Tensor, View, bf16, f16, op, reduce};

const SIDE: usize = 8192;
const ROW_SHAPES: [[usize; 2]; 6] =
    [[1048576, 64], [65536, 1000], [16384, 4096], [4096, 32768], [2048, 128256], [64, 2097152]];
const SUM_SHAPES: [[usize; 2]; 6] =
    [[SIDE, SIDE], [8191, 8193], [1000, 50257], [500009, 100], [16, 1 << 22], [1 << 24, 3]];
const LEAST_TIME: Duration = Duration::from_millis(50);
const ROUNDS: usize = 3;

/// Makes a case's operands on a device, and times it there.
type Case = (String, Box<dyn Fn(&Device) -> Result<Duration>>);
/// A title, and what makes its cases.
type Section = (&'static str, fn() -> Vec<Case>);

#[op]
fn scattered<T: Element>(#[index] at: u64) -> T {
    ((at as u32 * 40503 % 1021) as f32 / 128.0 - 4.0) as T
}

fn sample<T: Element>(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    let mut tensor = device.zeros(shape)?;
    scattered::into(&mut tensor)?;
    Ok(tensor)
}

/// The median over some rounds of what one call takes.
fn time(device: &Device, mut call: impl FnMut() -> Result<()>) -> Result<Duration> {
    let mut round = |calls: u32| -> Result<Duration> {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        device.synchronize()?;
        Ok(start.elapsed() / calls)
    };
    round(1)?;
    let enough = |each: Duration| LEAST_TIME.div_duration_f64(each).ceil() as u32;
    // The first estimate is mostly of the wait.
    let calls = enough(round(4)?);
    let calls = enough(round(calls)?);
    let mut times = (0..ROUNDS).map(|_| round(calls)).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[ROUNDS / 2])
}

/// `lay` makes the two operands of tensors that have these shapes.
fn layout<T: Element>(
    name: &str,
    shapes: [&[usize]; 2],
    lay: impl for<'a> Fn(View<'a, T>, View<'a, T>) -> Result<[View<'a, T>; 2]> + 'static,
) -> Case {
    let op = if name.starts_with("mul") { mul::op() } else { add::op() };
    let shapes = shapes.map(<[usize]>::to_vec);
    let measure = move |device: &Device| {
        let tensors = [sample::<T>(device, &shapes[0])?, sample(device, &shapes[1])?];
        let [a, b] = lay(tensors[0].view(), tensors[1].view())?;
        let mut out = op.call([a.into(), b.into()])?.remove(0);
        time(device, || op.run([a.into(), b.into(), (&mut out).into()]))
    };
    (name.to_owned(), Box::new(measure))
}

/// Those of layouts.py.
fn layouts([m, n]: [usize; 2], points: usize, image: [usize; 4], rank8: [usize; 8]) -> Vec<Case> {
    const ORDER: [usize; 8] = [5, 4, 3, 2, 1, 0, 7, 6];
    let [batch, channels, height, width] = image;
    let shape = [m, n];
    let plain = [&shape[..]; 2];
    vec![
        layout::<f32>("add f32 contiguous", plain, |a, b| Ok([a, b])),
        layout::<f16>("add f16 contiguous", plain, |a, b| Ok([a, b])),
        layout::<f16>("add f16 offset by 1", [&[m * n + 8]; 2], move |a, b| {
            Ok([a.slice(0, 1..=m * n)?, b.slice(0, ..m * n)?])
        }),
        layout::<f16>("add f16 [m,n]+[n]", [&[m, n], &[n]], |a, b| Ok([a, b])),
        layout::<f16>("add f16 [m,n]+[m,1]", [&[m, n], &[m, 1]], |a, b| Ok([a, b])),
        layout::<f16>("add f16 [m,1]+[1,n]", [&[m, 1], &[1, n]], |a, b| Ok([a, b])),
        layout::<f32>("add f32 [points,3]+[3]", [&[points, 3], &[3]], |a, b| Ok([a, b])),
        layout::<f32>("add f32 a.T+b", [&[n, m], &[m, n]], |a, b| Ok([a.transpose(0, 1)?, b])),
        layout::<f16>("add f16 a.T+b", [&[n, m], &[m, n]], |a, b| Ok([a.transpose(0, 1)?, b])),
        layout::<f16>("add f16 NHWC+NCHW", [&[batch, height, width, channels], &image], |a, b| {
            Ok([a.permute([0, 3, 1, 2])?, b])
        }),
        layout::<f16>("mul f16 two halves of rows", [&[m, 2 * n], &[]], move |a, _| {
            Ok([a.slice(1, ..n)?, a.slice(1, n..)?])
        }),
        layout::<f32>("add f32 rank 8 permuted", [&ORDER.map(|axis| rank8[axis]), &rank8], |a, b| {
            Ok([a.permute(ORDER)?, b])
        }),
    ]
}

/// Those of fused.py.
fn sums() -> Vec<Case> {
    let operands = SUM_SHAPES.map(|shape| (shape, DType::BF16)).into_iter().chain([([SIDE; 2], DType::F32)]);
    let kinds: [(&str, &'static [usize]); 3] = [("rows", &[1]), ("columns", &[0]), ("all", &[0, 1])];
    let case = |(shape, dtype): ([usize; 2], DType), (kind, axes): (&str, &'static [usize])| -> Case {
        let measure = move |device: &Device| {
            let mut x = device.zeros_of(dtype, shape)?;
            scattered::op().run([(&mut x).into()])?;
            let mut out = reduce::sum(&x).over(axes).run()?;
            time(device, || reduce::sum(&x).over(axes).to(&mut out).run())
        };
        (format!("{kind} of {} x {} {dtype}", shape[0], shape[1]), Box::new(measure))
    };
    operands.flat_map(|operand| kinds.map(|kind| case(operand, kind))).collect()
}

/// Those of rows.py.
fn rows() -> Vec<Case> {
    type Call = fn(&Tensor<bf16>, &Tensor<bf16>, &mut Tensor<bf16>) -> Result<()>;
    let calls: [(&str, Call); 4] = [
        ("softmax", |x, _, out| softmax::into(x, out)),
        ("RMSNorm", |x, gain, out| rms_norm::into(x, gain, 1e-6, out)),
        ("LayerNorm", |x, gain, out| layer_norm::into(x, gain, gain, 1e-6, out)),
        ("cumsum", |x, _, out| cumsum::into(x, out)),
    ];
    let case = |(name, call): (&str, Call), shape: [usize; 2]| -> Case {
        let measure = move |device: &Device| {
            let [x, gain, mut out] =
                [sample(device, &shape)?, sample(device, &shape[1..])?, device.zeros(shape)?];
            time(device, || call(&x, &gain, &mut out))
        };
        (format!("{name} {} x {}", shape[0], shape[1]), Box::new(measure))
    };
    calls.into_iter().flat_map(|call| ROW_SHAPES.map(|shape| case(call, shape))).collect()
}

/// A matrix's shape, and each entry's row, column and value.
type Triplets = ([usize; 2], Vec<(usize, usize, f32)>);

/// The Laplacian of a cube, with zeros around it.
fn grid(side: usize) -> Triplets {
    let order = side.pow(3);
    let mut entries: Vec<_> = (0..order).map(|i| (i, i, 6.0)).collect();
    for step in [1, side, side * side] {
        let linked = (0..order).filter(|i| i / step % side > 0);
        entries.extend(linked.flat_map(|i| [(i, i - step, -1.0), (i - step, i, -1.0)]));
    }
    ([order; 2], entries)
}

/// One of the test data's general matrices.
fn public(name: &str) -> Triplets {
    let folder = std::env::var("KERNSMITH_TEST_DATA").expect("KERNSMITH_TEST_DATA must name the test data");
    let text = std::fs::read_to_string(format!("{folder}/matrices/{name}.mtx"))
        .expect("the matrix is in the test data");
    let numbers = |line: &str| -> Vec<f32> { line.split_whitespace().flat_map(str::parse).collect() };
    let lines: Vec<Vec<f32>> = text.lines().filter(|line| !line.starts_with('%')).map(numbers).collect();
    let entries = lines[1..]
        .iter()
        .map(|line| (line[0] as usize - 1, line[1] as usize - 1, *line.get(2).unwrap_or(&1.0)));
    ([lines[0][0] as usize, lines[0][1] as usize], entries.collect())
}

/// Factoring and solving in `f32`, with the check of the rank.
fn sparse() -> Vec<Case> {
    let case = |(name, (shape, entries), rank): (&str, Triplets, i32)| -> Case {
        let measure = move |device: &Device| {
            let (rows, columns): (Vec<_>, Vec<_>) = entries.iter().map(|&(i, j, _)| (i, j)).unzip();
            let analysis =
                Analysis::new(device, &Pattern::triplets(shape, &rows, &columns)?, &Options::new())?;
            let values =
                device.upload(&Vec::from_iter(entries.iter().map(|entry| entry.2)), [entries.len()])?;
            let b = sample::<f32>(device, &shape[..1])?;
            let solution = analysis.factor(&values).lstsq(&b).run()?;
            assert_eq!((solution.rank.to_vec()?, solution.statuses()?), (vec![rank], vec![Status::Ok]));
            time(device, || analysis.factor(&values).lstsq(&b).run().map(drop))
        };
        (name.to_owned(), Box::new(measure))
    };
    [("Franz6", public("Franz6_id1959_aug"), 3016), ("30^3 grid", grid(30), 27000)].map(case).into()
}

fn table(title: &str, cases: Vec<Case>, [cuda, webgpu]: &[Device; 2]) -> Result<()> {
    println!("\n| {title} | CUDA, us | WebGPU, us | of CUDA's speed |\n|---|--:|--:|--:|");
    let mut logarithms = 0.0;
    for (name, measure) in &cases {
        let [reference, own] = [measure(cuda)?, measure(webgpu)?].map(|time| time.as_secs_f64() * 1e6);
        println!("| {name} | {reference:.0} | {own:.0} | {:.0}% |", 100.0 * reference / own);
        logarithms += (reference / own).ln();
    }
    println!("| geometric mean | | | {:.0}% |", 100.0 * (logarithms / cases.len() as f64).exp());
    Ok(())
}

fn main() -> Result<()> {
    // A kernel that is compiled meanwhile would change the times.
    let open = |name: &str| Device::open(&Config::new().device(name).specialize_in_background(false));
    let devices = [open("cuda")?, open("webgpu")?];
    assert_eq!(devices[0].model(), devices[1].model(), "the two must be one GPU");
    let sections: [Section; 5] = [
        ("layouts", || layouts([SIDE; 2], 1 << 24, [64, 256, 64, 64], [8, 8, 8, 8, 8, 8, 16, 16])),
        ("awkward", || layouts([8191, 8193], 16777213, [63, 255, 63, 65], [7, 9, 7, 9, 7, 9, 15, 17])),
        ("sums", sums),
        ("rows", rows),
        ("sparse", sparse),
    ];
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    let mut wanted = sections
        .into_iter()
        .filter(|(title, _)| chosen.is_empty() || chosen.iter().any(|name| name == title));
    wanted.try_for_each(|(title, cases)| table(title, cases(), &devices))
}
