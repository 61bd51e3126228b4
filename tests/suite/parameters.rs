//! Kernels hold their parameters to the structs that Rust fills.

use kernsmith::{Error, Sku, Target};
use kernsmith_codegen::kernel::{Address, Alarm, IndexCheck, Parameter, Parameters, Source};
use kernsmith_codegen::parameters;

use crate::jit::sku_of;
use crate::support::compiler;

parameters! {
    struct Span<T> { first: T, end: T }

    struct Empty {}

    struct Sample { flag: bool, spans: [Span<i16>; 3], data: Address, count: u64, nothing: Empty, r#in: f32 }

    struct Swapped { flag: bool, spans: [Span<i16>; 3], count: u64, data: Address, nothing: Empty, r#in: f32 }

    struct Checked { height: u32, alarm: Alarm }
}

const SAMPLE: &str = "
template <class T, int UNUSED> struct Span { T first, end; };
struct Empty {};
struct Sample { bool flag; Span<short, 1> spans[3]; const float* __restrict__ data; ks::u64 count; Empty nothing; float in; };
";

/// What the host's compiler and NVRTC say against a kernel's source after an edit.
fn complaints(sku: &Sku, edit: impl FnOnce(&mut Source)) -> [String; 2] {
    let mut source = sku.full_source().clone();
    edit(&mut source);
    [Target::HOST, Target::sm(90)].map(|target| {
        match compiler().binary(&Sku::from_parts("edited", target, source.clone())) {
            Ok(_) => String::new(),
            Err(Error::Compile { log, .. }) => log,
            Err(other) => panic!("{other}"),
        }
    })
}

#[test]
fn structs_that_differ_do_not_compile() {
    let with = |declarations: &str, assertions: String| {
        complaints(&sku_of("a"), |source| source.text += &format!("{declarations}{assertions}"))
    };
    assert_eq!(with(SAMPLE, Sample::assertions("Sample")), ["", ""]);

    let refusals = [
        ("member count of Sample", with(SAMPLE, Swapped::assertions("Sample"))),
        (
            "member spans[0].end of",
            with(&SAMPLE.replace("first, end", "end, first"), Sample::assertions("Sample")),
        ),
        (
            "member count of Sample",
            with(&SAMPLE.replace("ks::u64 count", "int* count"), Sample::assertions("Sample")),
        ),
        ("another size", with(&SAMPLE.replace("float in", "float in, out"), Sample::assertions("Sample"))),
    ];
    for (wanted, logs) in refusals {
        assert!(logs.iter().all(|log| log.contains(wanted)), "{wanted}: {logs:?}");
    }
}

#[test]
#[cfg(feature = "linalg")]
fn a_built_in_kernel_notices_swapped_members() {
    use kernsmith::DType;

    use crate::jit::described;

    let job = kernsmith::linalg::extract_r(described(DType::F32, &[8, 8]), described(DType::F32, &[8, 8]));
    let logs = complaints(&job.plan().unwrap().skus()[0], |source| {
        for header in &mut source.headers {
            header.text = header.text.replace("i32 rows, columns;", "i32 columns, rows;").into();
        }
    });
    assert!(logs.iter().all(|log| log.contains("member packed.first.rows")), "{logs:?}");
}

#[test]
fn members_are_written_where_they_are_asserted() {
    let check = IndexCheck { op: "test", operand: "rows", rule: "each must be a row" };
    let spans = [1, 3, 5].map(|first| Span { first, end: first + 1 });
    let mut parameters = Parameters::default();
    parameters.push(&Sample { flag: true, spans, data: Address(7), count: 8, nothing: Empty {}, r#in: 9.0 });
    parameters.push(&Checked { height: 10, alarm: Alarm(check) });
    assert!(parameters.finish());
    parameters.relocate(|address| address + 100);

    let mut wanted = vec![1, 0];
    wanted.extend((1..=6).flat_map(i16::to_ne_bytes));
    wanted.extend([0; 2]);
    wanted.extend([107, 8].into_iter().flat_map(u64::to_ne_bytes));
    wanted.extend([0; 4].into_iter().chain(9f32.to_ne_bytes()));
    let first = parameters.pointers().next().unwrap();
    // SAFETY: the first parameter has this many bytes.
    assert_eq!(unsafe { std::slice::from_raw_parts(first, Sample::type_layout().size()) }, wanted);
    assert_eq!(parameters.alarms(), [(48 + 8, check)]);
}
