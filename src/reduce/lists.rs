//! A reduction over all the elements of lists of tensors.
//!
//! The first launches leave a state for each block, one after another in the workspace, and a last one folds those.

use arrayvec::ArrayVec;
use kernsmith_codegen::layout::Shape;
use kernsmith_codegen::many::{ManyKernel, Work};
use kernsmith_codegen::reduce::{MAX_COMPONENTS, Reducer, Reduction};
use kernsmith_codegen::wgsl;

use super::call::Call;
use super::passes::Prepared;
use super::steps::Steps;
use crate::family::{Operand, Place, Recorder, Role};
use crate::many::{Bound, Entries, Lists};
use crate::ops::operands::{Slots, common_shape};
use crate::{Arg, Layout, LayoutError, OpError, Result};

type Addresses = ArrayVec<u64, MAX_COMPONENTS>;

impl<'d> Prepared<'d> {
    pub fn of_lists(call: &'d Call, lists: &Lists, args: &[Arg]) -> Result<Prepared<'d>> {
        let name = call.combine.name();
        let entries = lists.entries(name, args)?;
        let refusal = match entries {
            _ if call.axes.is_some() || call.keep_dims => {
                Some("lists are reduced whole, with no `over` or `keep_dims`")
            }
            _ if call.combine.finds_position => Some("an element of a list has no position"),
            0 => Some("its lists are empty, so it has no dtype or device"),
            _ => None,
        };
        if let Some(reason) = refusal {
            return Err(OpError::misuse(name, reason).into());
        }
        let steps = Steps::new(call.map.as_ref(), &call.combine, &lists.entry(args, 0))?;
        let mut count = 0usize;
        for (entry, map) in (0..entries).zip(steps.map.into_iter().cycle()) {
            count = count.saturating_add(common_shape(map, &lists.entry(args, entry))?.iter().product());
        }
        if call.combine.needs_elements && count == 0 {
            return Err(LayoutError::empty_reduction(name).into());
        }
        Ok(Prepared { call, steps, shape: Shape::from_iter([count]), folded: u8::MAX })
    }
}

pub(super) fn record(
    reducer: Reducer,
    entries: &Entries,
    outputs: &[Operand],
    recorder: &mut Recorder,
) -> Result<()> {
    let first = Reducer { finish: None, ..reducer };
    let bound = entries.bind()?;
    if recorder.is_for_webgpu() {
        let entries: Vec<_> = bound.iter().map(|(inputs, shape)| (&inputs[..], *shape)).collect();
        return wgsl::reduce(recorder, reducer, &entries, u8::MAX, outputs);
    }
    let (together, apart) = entries.divide(&bound);
    let kernels = ManyKernel::cover(Work::Fold(first, &[]), &entries.is_listed, &together);
    let one_state = Layout::contiguous([0; 0])?;
    // How a tensor of its own is cut into slices does not depend on where their states go.
    let slices = |(inputs, shape): &&Bound| {
        Reduction::new(first, &with_states(inputs, first, &[], &one_state), shape, u8::MAX).slices()
    };
    let count = kernels.iter().map(ManyKernel::blocks).chain(apart.iter().map(slices)).sum();

    let sizes = || reducer.state().map(|dtype| dtype.compute().size());
    let starts: Addresses = sizes().map(|size| recorder.allocate(count * size)).collect();
    let mut written = 0;
    let mut take_states = |taken: usize| -> Addresses {
        written += taken;
        starts.iter().zip(sizes()).map(|(start, size)| start + ((written - taken) * size) as u64).collect()
    };
    for kernel in kernels {
        recorder.launch(&kernel.doing(Work::Fold(first, &take_states(kernel.blocks()))))?;
    }
    for entry @ (inputs, shape) in apart {
        let slices = slices(&entry);
        let operands = with_states(inputs, first, &take_states(slices), &one_state);
        Reduction::new(first, &operands, shape, u8::MAX)
            .with_kernel(slices, |kernel| recorder.launch(kernel))?;
    }

    let all_states = Layout::contiguous([count])?;
    let operands: Slots =
        states(reducer, &starts, Role::Read, &all_states).chain(outputs.iter().copied()).collect();
    let last = Reduction::new(Reducer { map: None, lift: None, ..reducer }, &operands, &[count], u8::MAX);
    last.with_kernel(1, |kernel| recorder.launch(kernel))
}

/// An operand for each component of the state.
fn states<'a>(
    reducer: Reducer,
    addresses: &[u64],
    role: Role,
    layout: &'a Layout,
) -> impl Iterator<Item = Operand<'a>> {
    reducer.state().zip(addresses).map(move |(dtype, &address)| Operand {
        name: "workspace",
        dtype: dtype.compute(),
        role,
        place: Place::Memory { address, layout },
    })
}

fn with_states<'a>(
    inputs: &[Operand<'a>],
    reducer: Reducer,
    addresses: &[u64],
    layout: &'a Layout,
) -> Slots<'a> {
    inputs.iter().copied().chain(states(reducer, addresses, Role::Write, layout)).collect()
}
