//! The stencil of the examples, which has only the public `family` module to build on.

use kernsmith::family::{Family, Geometry, Job, Launchable, Parameters, Recorder, Source, Spec};
use kernsmith::{Arg, DType, Device, Float, Layout, Op, OpError, Precision, Result, Target, f16, op};

use super::stencil::stencil;
use crate::support::{checked, compiler, cpp_config, cpp_device};

const ROWS: usize = 9;
const COLUMNS: usize = 35;

#[op]
fn skewed<T: Float>(centre: T, north: T, south: T, west: T, east: T) -> T {
    centre + north - south + 2.0 * west - east
}

fn by_loops(x: &[f32], steps: usize) -> Vec<f32> {
    (0..steps).fold(x.to_vec(), |x, _| {
        let at = |row: usize, column: usize| x[row.min(ROWS - 1) * COLUMNS + column.min(COLUMNS - 1)];
        let places = (0..ROWS).flat_map(|row| (0..COLUMNS).map(move |column| (row, column)));
        let update = |(i, j): (usize, usize)| {
            skewed::scalar(
                at(i, j),
                at(i.saturating_sub(1), j),
                at(i + 1, j),
                at(i, j.saturating_sub(1)),
                at(i, j + 1),
            )
        };
        places.map(update).collect()
    })
}

fn agrees_with_loops(device: &Device) {
    let numbers: Vec<f32> = (0..ROWS * COLUMNS).map(|number| (number * 7 % 11) as f32).collect();
    let reversed: Vec<f32> = numbers.chunks(COLUMNS).rev().flatten().copied().collect();
    let x = device.upload(&reversed, [ROWS, COLUMNS]).unwrap();
    for steps in 1..=4 {
        let mut transposed = device.zeros::<f32>([COLUMNS, ROWS]).unwrap();
        let out = transposed.view_mut().permute([1, 0]).unwrap();
        stencil(skewed::op(), steps, x.view().step(0, -1).unwrap(), out).run().unwrap();
        let found = kernsmith::catalog::copy(transposed.view().permute([1, 0]).unwrap()).unwrap();
        assert_eq!(found.to_vec().unwrap(), by_loops(&numbers, steps));
    }
}

#[test]
fn it_takes_any_strides_and_any_number_of_steps() {
    agrees_with_loops(cpp_device());
}

#[test]
fn it_is_clean_under_the_checker() {
    agrees_with_loops(checked());
}

#[test]
fn it_is_tuned_once() {
    let folder = tempfile::tempdir().unwrap();
    let config = cpp_config().cache_dir(folder.path()).tune(true);
    agrees_with_loops(&Device::open(&config).unwrap());
    let later = Device::open(&config).unwrap();
    agrees_with_loops(&later);
    // The trials of one tuning would look the kernel up more often than these calls do.
    assert!(later.counters().memory_hits < 18 && later.counters().compiles == 0, "{:?}", later.counters());
}

#[test]
fn it_is_inspected_with_no_device() {
    let operand = || Arg::described(DType::F16, Layout::contiguous([64, 64]).unwrap());
    let plan = stencil(skewed::op(), 2, operand(), operand()).plan_for(Target::sm(90)).unwrap();
    let [sku] = plan.skus() else { panic!("{plan:?}") };
    assert!(
        sku.to_string().starts_with("stencil:skewed#") && sku.to_string().ends_with(">f16:sm_90"),
        "{sku}"
    );
    assert!(compiler().inspect(sku).unwrap().ptx().contains("cvt.rn.f16.f32"));
    assert_eq!(plan.precision().math, DType::F32);
}

#[test]
fn it_refuses_bad_operands_by_name() {
    let x = cpp_device().zeros::<f32>([4, 4]).unwrap();
    let mut out = cpp_device().zeros::<f32>([4, 4]).unwrap();
    let mut narrow = cpp_device().zeros::<f16>([4, 4]).unwrap();
    let mut row = cpp_device().zeros::<f32>([1, 4]).unwrap();
    let refusal = |job: Job<_>| job.run().unwrap_err().to_string();
    for (message, part) in [
        (refusal(stencil(skewed::op(), 1, &x, &x)), "`out` is written"),
        (refusal(stencil(skewed::op(), 1, 1.0f32, &mut out)), "2 axes"),
        (refusal(stencil(skewed::op(), 1, &x, &mut row)), "must be [4, 4]"),
        (refusal(stencil(skewed::op(), 1, &x, &mut narrow)), "f16"),
        (refusal(stencil(Op::parse("a + b + c + d > e").unwrap(), 1, &x, &mut out)), "return one"),
    ] {
        assert!(message.contains(part), "{message}");
    }
}

/// Writes `VALUE` to its operand, through parameters that may be too many. All of these have one name and one hash.
#[derive(Clone, Debug, PartialEq, Hash)]
struct Fill<const VALUE: i32> {
    spare_parameters: usize,
}

struct Bound<const VALUE: i32>(u64, usize);

// SAFETY: the kernel writes the first element of an operand that has been checked to be one `i32`.
unsafe impl<const VALUE: i32> Family for Fill<VALUE> {
    fn name(&self) -> &str {
        "fill"
    }

    fn record(&self, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        let operands =
            kernsmith::family::check_operands("fill", args, &[("out", kernsmith::family::Role::Write)])?;
        OpError::check_dtype("fill", "out", DType::I32, operands[0].dtype)?;
        let out = kernsmith::family::Strided::broadcast("fill", &operands[0], [1])?;
        recorder.launch(&Bound::<VALUE>(out.first.0, 0))?;
        recorder.launch(&Bound::<VALUE>(out.first.0, self.spare_parameters))?;
        Ok(Precision::of(DType::I32))
    }
}

impl<const VALUE: i32> Spec for Bound<VALUE> {
    const FAMILY: &'static str = "fill";

    fn render(&self) -> Result<Source, OpError> {
        let text = format!(
            "#include \"prelude/core.cuh\"\nnamespace ks {{ KS_ENTRY void fill(i32* out) {{ *out = {VALUE}; }} }}"
        );
        Ok(Source::new("fill".to_owned(), text, vec![]))
    }
}

impl<const VALUE: i32> std::hash::Hash for Bound<VALUE> {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

impl<const VALUE: i32> std::fmt::Display for Bound<VALUE> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("i32")
    }
}

impl<const VALUE: i32> Launchable for Bound<VALUE> {
    fn geometry(&self) -> Geometry {
        Geometry::new([1; 3], [1; 3])
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        parameters.push(&kernsmith::family::Address(self.0));
        (0..self.1).for_each(|_| parameters.push(&[0u64; 100]));
    }
}

#[test]
fn families_of_one_name_keep_their_own_kernels_and_a_failed_one_launches_nothing() {
    let mut out = cpp_device().zeros::<i32>([1]).unwrap();
    Job::new(Fill::<1> { spare_parameters: 0 }, [(&mut out).into()]).run().unwrap();
    assert_eq!(out.to_vec().unwrap(), [1]);
    Job::new(Fill::<2> { spare_parameters: 0 }, [(&mut out).into()]).run().unwrap();
    assert_eq!(out.to_vec().unwrap(), [2]);
    let refusal = Job::new(Fill::<1> { spare_parameters: 100 }, [(&mut out).into()]).run().unwrap_err();
    assert!(refusal.to_string().contains("4096 bytes"), "{refusal}");
    assert_eq!(out.to_vec().unwrap(), [2]);
}
