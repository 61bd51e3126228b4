//! One generic function takes each family through every form.

use kernsmith::catalog::{copy, mul, softmax};
use kernsmith::family::{Family, Job, reachable};
use kernsmith::sparse::{Analysis, Options, Pattern};
use kernsmith::{
    Bundle, Compiler, Device, Error, Op, Result, Target, Tensor, attention, bf16, gemm, index, linalg, many,
    reduce, sort,
};

use super::stencil::stencil;
use crate::support::{compiler, cpp_config};

/// Inputs, and then outputs.
type Operands = Vec<Tensor>;

fn random(device: &Device, random: &mut fastrand::Rng, shape: &[usize]) -> Tensor {
    let elements: Vec<f32> = (0..shape.iter().product()).map(|_| random.f32() - 0.3).collect();
    device.upload(&elements, shape).unwrap().into_dyn()
}

fn zeros<T: kernsmith::Element>(device: &Device, shape: &[usize]) -> Tensor {
    device.zeros::<T>(shape).unwrap().into_dyn()
}

fn contents(operands: &Operands) -> Vec<Vec<u8>> {
    operands.iter().map(|operand| operand.to_bytes().unwrap()).collect()
}

/// What a family's job is made from.
trait Case {
    type Family: Family;
    const NEEDS_WORKSPACE: bool;

    fn operands(device: &Device, random: &mut fastrand::Rng) -> Operands;
    fn job<'a>(&'a self, operands: &'a mut Operands) -> Result<Job<'a, Self::Family>>;
}

fn has_every_form<C: Case>(case_on: impl Fn(&Device) -> C) {
    // A device of its own, whose counters no other test moves.
    let device = &Device::open(&cpp_config()).unwrap();
    let case = case_on(device);
    let operands = |device: &Device, seed| C::operands(device, &mut fastrand::Rng::with_seed(seed));
    let unplanned = |seed| {
        let mut operands = operands(device, seed);
        let before = contents(&operands);
        case.job(&mut operands).unwrap().run().unwrap();
        assert_ne!(contents(&operands), before);
        contents(&operands)
    };

    // Planning compiles nothing, for any target.
    let mut first = operands(device, 0);
    let loaded = device.loaded();
    let plan = case.job(&mut first).unwrap().plan().unwrap();
    let for_hopper = case.job(&mut first).unwrap().plan_for(Target::sm(90)).unwrap();
    assert_eq!(device.loaded(), loaded);
    assert!(!plan.skus().is_empty() && plan.precision().repeatable);
    assert!(for_hopper.skus().iter().all(|sku| sku.target() == Target::sm(90)));
    assert_eq!(plan.workspace_size() > 0, C::NEEDS_WORKSPACE);
    compiler().binary(&for_hopper.skus()[0]).unwrap();

    // A plan gives what a job does, on other memory each time. After its first run it looks no kernel up.
    let mut workspace = device.zeros::<u8>([plan.workspace_size()]).unwrap();
    let mut kept = vec![];
    for seed in 1..=3 {
        let mut own = operands(device, seed);
        let before = device.counters();
        match seed {
            2 => plan.run(case.job(&mut own).unwrap()).unwrap(),
            _ => plan.run(case.job(&mut own).unwrap().workspace(&mut workspace)).unwrap(),
        }
        assert_eq!(device.counters().memory_hits == before.memory_hits, seed > 1, "run {seed}");
        assert_eq!(contents(&own), unplanned(seed), "run {seed}");
        kept.push(own);
    }

    // The kernels that can be reached are those that running needs.
    let mut once = Some(case.job(&mut first).unwrap());
    let reached = reachable(device.limits(), [1..=1], |_| Ok(once.take().unwrap())).unwrap();
    assert!(!reached.is_empty() && reached.iter().all(|sku| device.loaded().contains(sku)));

    // A workspace that is too short, or given twice, is refused before anything is written.
    let before = contents(&first);
    let mut short = device.zeros::<u8>([plan.workspace_size().saturating_sub(1)]).unwrap();
    let twice = case.job(&mut first).unwrap().workspace(&mut workspace).workspace(&mut short).run();
    assert!(twice.unwrap_err().to_string().contains("twice"));
    if C::NEEDS_WORKSPACE {
        let refusal = plan.run(case.job(&mut first).unwrap().workspace(&mut short));
        assert!(matches!(refusal, Err(Error::Workspace { .. })), "{refusal:?}");
    }
    assert_eq!(contents(&first), before);

    // A graph of either reads what its tensors hold when it is launched.
    for is_planned in [false, true] {
        let graph = device.capture(|| {
            let job = case.job(&mut first)?;
            if is_planned { plan.run(job) } else { job.run() }
        });
        for (given, later) in first.iter_mut().zip(operands(device, 4)) {
            copy::op().run([(&later).into(), given.into()]).unwrap();
        }
        graph.unwrap().launch().unwrap();
        assert_eq!(contents(&first), unplanned(4));
    }

    // A bundle of the plan's kernels is all that it needs.
    let bundle =
        Bundle::build(&Compiler::new(&cpp_config()), plan.skus(), &[device.target()], |_| ()).unwrap();
    let sealed = &Device::open(&cpp_config().bundle(bundle).forbid_compiling(true)).unwrap();
    let sealed_case = case_on(sealed);
    let mut own = operands(sealed, 5);
    let sealed_plan = sealed_case.job(&mut own).unwrap().plan().unwrap();
    sealed_plan.run(sealed_case.job(&mut own).unwrap()).unwrap();
    assert_eq!(contents(&own), unplanned(5));
}

/// Declares a test, with its operands' names and its job.
macro_rules! case {
    ($test:ident, $family:ty, workspace: $needs:literal, $state:ty = $make:expr, |$device:ident, $random:ident| $operands:expr, |$own:pat_param, $names:pat_param| $job:expr) => {
        #[test]
        fn $test() {
            struct Own($state);
            impl Case for Own {
                type Family = $family;
                const NEEDS_WORKSPACE: bool = $needs;

                fn operands($device: &Device, $random: &mut fastrand::Rng) -> Operands {
                    $operands.into()
                }

                fn job<'a>(&'a self, operands: &'a mut Operands) -> Result<Job<'a, $family>> {
                    let $own = &self.0;
                    let $names = &mut operands[..] else { unreachable!() };
                    $job
                }
            }
            has_every_form(|device| Own($make(device)));
        }
    };
}

case!(
    an_op, Op, workspace: false, Op = |_| Op::parse("a * b + 1").unwrap(),
    |device, rng| [random(device, rng, &[33, 20]), random(device, rng, &[20]), zeros::<f32>(device, &[33, 20])],
    |op, [a, b, out]| Ok(op.job([(&*a).into(), (&*b).into(), out.into()]))
);

case!(
    a_row_op, Op, workspace: true, () = |_| (),
    |device, rng| [random(device, rng, &[140_000]), zeros::<f32>(device, &[140_000])],
    |_, [x, out]| Ok(softmax::op().job([(&*x).into(), out.into()]))
);

case!(
    an_expression_of_several_kernels, Op, workspace: true, Op = |_| Op::parse("a - sum(a, axis=1) * b").unwrap(),
    |device, rng| [random(device, rng, &[20, 20]), zeros::<f32>(device, &[20, 20])],
    |op, [a, out]| Ok(op.job([(&*a).into(), 3.0f32.into(), out.into()]))
);

case!(
    a_reduction, reduce::Call, workspace: true, () = |_| (),
    |device, rng| [random(device, rng, &[200_000]), zeros::<f32>(device, &[])],
    |_, [x, out]| Ok(reduce::sum(mul::op().lazy([(&*x).into(), 3.0f32.into()])).to(out))
);

case!(
    an_attention, attention::Call, workspace: true, () = |_| (),
    |device, rng| {
        let [q, cache] = [2, 9000].map(|tokens| {
            let elements = Vec::from_iter((0..tokens * 64).map(|_| bf16::from_f32(rng.f32() - 0.3)));
            device.upload(&elements, [1, 1, tokens, 64]).unwrap().into_dyn()
        });
        [q, cache, zeros::<bf16>(device, &[1, 1, 2, 64])]
    },
    |_, [q, cache, out]| Ok(attention::attention(&*q, &*cache, &*cache).causal().to(out))
);

fn picks(device: &Device, random: &mut fastrand::Rng, count: usize) -> Tensor {
    device.upload(&(0..count).map(|_| random.u8(..9)).collect::<Vec<_>>(), [count]).unwrap().into_dyn()
}

case!(
    a_take, index::Take, workspace: false, () = |_| (),
    |device, rng| [random(device, rng, &[9, 20]), picks(device, rng, 30), zeros::<f32>(device, &[30, 20])],
    |_, [x, picks, out]| Ok(index::take(&*x, &*picks, 0).to(out))
);

case!(
    a_scatter, index::Scatter, workspace: true, () = |_| (),
    |device, rng| [random(device, rng, &[9, 20]), picks(device, rng, 30), random(device, rng, &[30, 20])],
    |_, [target, picks, x]| Ok(index::index_add(target, &*picks, &*x, 0))
);

case!(
    a_sort, sort::Call, workspace: true, () = |_| (),
    |device, rng| [random(device, rng, &[5000]), zeros::<f32>(device, &[5000])],
    |_, [x, out]| Ok(sort::sort(&*x).to(out))
);

case!(
    an_op_on_lists, many::Call, workspace: false, () = |_| (),
    |device, rng| [random(device, rng, &[7]), random(device, rng, &[3000]), zeros::<f32>(device, &[7]), zeros::<f32>(device, &[3000])],
    |_, [a, b, a_out, b_out]| {
        let inputs = many::List::Each(vec![(&*a).into(), (&*b).into()]);
        Ok(mul::op().many([inputs, many::List::Shared(3.0f32.into())]).to([a_out, b_out]).job())
    }
);

case!(
    a_matrix_product, gemm::Call, workspace: true, () = |_| (),
    |device, rng| {
        let [a, b] = [20, 24].map(|rows| {
            let elements: Vec<bf16> = (0..rows * 64).map(|_| bf16::from_f32(rng.f32())).collect();
            device.upload(&elements, [rows, 64]).unwrap().into_dyn()
        });
        [a, b, random(device, rng, &[24]), zeros::<f32>(device, &[24]), zeros::<f32>(device, &[20, 24])]
    },
    |_, [a, b, bias, gradient, out]| Ok(gemm::matmul(&*a, &*b).alpha(0.5).bias(&*bias).bias_gradient(gradient).to(out))
);

case!(
    dense_least_squares, linalg::Call, workspace: true, () = |_| (),
    |device, rng| [
        random(device, rng, &[3, 12, 4]),
        random(device, rng, &[3, 12]),
        zeros::<f32>(device, &[3, 4]),
        zeros::<f32>(device, &[3]),
        zeros::<i32>(device, &[3]),
        zeros::<i32>(device, &[3]),
    ],
    |_, [a, b, x, residual, rank, status]| Ok(linalg::lstsq(&*a, &*b).to(x, residual, rank, status))
);

fn banded(device: &Device) -> Analysis {
    let (rows, columns): (Vec<usize>, Vec<usize>) =
        (0..40).flat_map(|j| (j..j + 3).map(move |i| (i, j))).unzip();
    Analysis::new(device, &Pattern::triplets([42, 40], &rows, &columns).unwrap(), &Options::new()).unwrap()
}

case!(
    sparse_least_squares, kernsmith::sparse::Call, workspace: true, Analysis = banded,
    |device, rng| [
        random(device, rng, &[2, 120]),
        random(device, rng, &[2, 42]),
        zeros::<f32>(device, &[2, 40]),
        zeros::<f32>(device, &[2]),
        zeros::<i32>(device, &[2]),
        zeros::<i32>(device, &[2]),
    ],
    |analysis, [values, b, x, residual, rank, status]| analysis.factor(&*values).lstsq(&*b).to(x, residual, rank, status)
);

case!(
    a_family_from_outside, super::stencil::Stencil, workspace: true, Op = |_| Op::parse("c + n - s + w * e").unwrap(),
    |device, rng| [random(device, rng, &[19, 37]), zeros::<f32>(device, &[19, 37])],
    |op, [x, out]| Ok(stencil(op.clone(), 3, &*x, out))
);
