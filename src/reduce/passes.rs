//! A reduction's one or two launches.
//!
//! With too few outputs to occupy the device, the first launch folds slices of the reduced axes into a
//! workspace, and the second folds those. No atomics are involved, so the order never varies.

use arrayvec::ArrayVec;
use kernsmith_codegen::kernel::Parameters;
use kernsmith_codegen::layout::{Operand, Place, Shape, axis_set, broadcast_shape, check_disjoint};
use kernsmith_codegen::op::Program;
use kernsmith_codegen::op::signature::Role;
use kernsmith_codegen::reduce::{Reducer, Reduction};
use kernsmith_runtime::launch;
use kernsmith_runtime::memory::{WORKSPACE_ALIGNMENT, uninitialized};
use smallvec::SmallVec;

use super::Description;
use super::total::total_dtype;
use crate::planning::{Operands, bind, check_operand_count, check_output, dtypes, launch_device};
use crate::{Arg, DType, Layout, LayoutError, OpError, Precision, Result, Scalar, Tensor};

/// A reduction whose dtypes and shapes have been checked.
pub(super) struct Prepared<'d> {
    description: &'d Description,
    pub map: Option<&'d Program>,
    pub combine: &'d Program,
    /// The dtype of what is folded.
    element: DType,
    identity: ArrayVec<[u8; 16], 2>,
    shape: Shape,
    /// The reduced axes, as bits.
    folded: u8,
}

/// One launch, and the slices that it writes.
pub(super) type Pass<'a> = (&'a Reduction<'a>, usize);

impl<'d> Prepared<'d> {
    pub fn new(description: &'d Description, args: &[Arg]) -> Result<Prepared<'d>> {
        let Description { map, combine: rule, axes, repeated, .. } = description;
        let name = rule.name();
        if let Some(option) = repeated {
            return Err(OpError::misuse(name, format!("`{option}` is given twice")).into());
        }
        let inputs = dtypes(name, args)?;
        let map = map.as_ref().map(|map| map.0.program(&inputs, &[])).transpose()?;
        let element = match map {
            Some(map) if map.slots.iter().filter(|slot| slot.role.writes()).count() == 1 => {
                map.results().next().map(|slot| slot.dtype)
            }
            Some(_) => None,
            None => inputs.first().copied().filter(|_| inputs.len() == 1),
        };
        let element = element.ok_or_else(|| {
            OpError::misuse(name, "it folds one tensor, or an op with one result and no `&mut` parameter")
        })?;
        // The index and two partial results may join the map's operands.
        check_operand_count(name, map.map_or(0, |map| map.slots.len()) + 2)?;

        let dtype = if rule.widens { total_dtype(element) } else { element };
        let state = if rule.finds_position { &[dtype, DType::U64][..] } else { &[dtype] };
        let combine = rule.program(state)?;
        if combine.slots.len() != 3 * state.len()
            || combine.results().count() != state.len()
            || combine.slots.iter().any(|slot| slot.role == Role::Update)
        {
            return Err(OpError::misuse(
                name,
                "an op to fold with takes two elements by value, and returns one",
            )
            .into());
        }
        // Wrapped, it would be another number, which could change the result.
        if let Some(value) = rule.identity.integer() {
            OpError::check_range(value, dtype)?;
        }
        // No infinity casts to false, which is the least bool.
        let is_least_bool =
            dtype == DType::Bool && rule.needs_elements && rule.identity.cast(DType::U8).bytes()[0] == 0;
        let identity = [
            if is_least_bool { false.into() } else { rule.identity.cast(dtype.compute()) },
            Scalar::from(u64::MAX),
        ];

        let shape = broadcast_shape(args.iter().filter_map(Arg::layout))?;
        let folded = axes.as_ref().map_or(Ok(u8::MAX), |axes| axis_set(axes, shape.len()))?;
        if rule.needs_elements && (0..shape.len()).any(|axis| folded >> axis & 1 == 1 && shape[axis] == 0) {
            return Err(LayoutError::empty_reduction(name).into());
        }
        let identity = identity.iter().take(state.len()).map(|scalar| *scalar.bytes()).collect();
        Ok(Prepared { description, map, combine, element, identity, shape, folded })
    }

    pub fn name(&self) -> &str {
        self.description.combine.name()
    }

    pub fn input_shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn result_dtype(&self) -> DType {
        if self.description.combine.finds_position { DType::I64 } else { self.combine.slots[0].dtype }
    }

    pub fn result_shape(&self) -> Shape {
        let sizes = (0..self.shape.len()).map(|axis| {
            if self.is_folded(axis) {
                self.description.keep_dims.then_some(1)
            } else {
                Some(self.shape[axis])
            }
        });
        sizes.flatten().collect()
    }

    pub fn precision(&self) -> Precision {
        let accumulator = self.combine.slots[0].dtype.compute();
        Precision {
            math: self.map.map_or(accumulator, Program::compute_dtype),
            accumulator: Some(accumulator),
            repeatable: true,
        }
    }

    pub fn folded_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.len()).filter(|&axis| self.is_folded(axis))
    }

    fn is_folded(&self, axis: usize) -> bool {
        self.folded >> axis & 1 == 1
    }

    /// A layout of the result's shape, with the input's rank.
    fn unsqueezed(&self, result: &Layout) -> Result<Layout> {
        let mut axes = result.shape().iter().copied().zip(result.strides().iter().copied());
        let dropped = |axis| self.is_folded(axis) && !self.description.keep_dims;
        let axes =
            (0..self.shape.len()).filter_map(|axis| if dropped(axis) { Some((1, 0)) } else { axes.next() });
        let (shape, strides): (SmallVec<[usize; 8]>, SmallVec<[isize; 8]>) = axes.unzip();
        Ok(Layout::new(shape, strides, result.offset())?)
    }

    /// Plans the launches, and lends them to `then` with the bytes of workspace that they need.
    /// If that is any, `workspace` gets the size first, and gives the workspace's address.
    pub fn with_passes<R>(
        &self,
        args: &[Arg],
        out: &Arg,
        workspace: impl FnOnce(usize) -> Result<u64>,
        then: impl FnOnce(&[Pass], usize) -> Result<R>,
    ) -> Result<R> {
        let Place::Memory { address, layout } = out.place() else {
            return Err(OpError::misuse(self.name(), "its output must be in memory").into());
        };
        let stays_narrow = self.description.combine.widens && out.dtype() == self.element;
        if !stays_narrow {
            OpError::check_dtype(self.name(), "out", self.result_dtype(), out.dtype())?;
        }
        LayoutError::check_shape(&self.result_shape(), layout.shape())?;
        let layout = self.unsqueezed(layout)?;
        let output = Operand {
            name: "out",
            dtype: out.dtype(),
            role: Role::Write,
            place: Place::Memory { address, layout: &layout },
        };

        let mut inputs = Operands::new();
        match self.map {
            Some(map) => bind(&map.slots, args, &mut inputs),
            None => inputs.push(Operand {
                name: "input",
                dtype: args[0].dtype(),
                role: Role::Read,
                place: args[0].place(),
            }),
        }
        if self.description.combine.finds_position {
            inputs.push(Operand {
                name: "position",
                dtype: DType::U64,
                role: Role::Index,
                place: Place::Index { axes: self.folded },
            });
        }
        let reducer = Reducer { map: self.map, combine: self.combine, identity: &self.identity };
        let direct: Operands = inputs.iter().copied().chain([output]).collect();
        let whole = Reduction::new(reducer, &direct, &self.shape, self.folded);
        let slices = whole.slices();
        if slices == 1 {
            return then(&[(&whole, 1)], 0);
        }

        // A slice's results are contiguous, and the slices are stacked along the first reduced axis.
        let slice = Layout::contiguous(layout.shape())?;
        let (mut shape, mut strides) =
            (Shape::from_iter(slice.shape().iter().copied()), SmallVec::<[isize; 8]>::from(slice.strides()));
        let stacking = self.folded.trailing_zeros() as usize;
        (shape[stacking], strides[stacking]) = (slices, slice.len() as isize);
        let stack = Layout::new(&shape, strides, 0)?;
        let bytes =
            |dtype: DType| (stack.len() * dtype.compute().size()).next_multiple_of(WORKSPACE_ALIGNMENT);
        let needed = reducer.state().map(bytes).sum();
        let start = workspace(needed)?;
        let partials = |role, layout| {
            reducer.state().scan(start, move |next, dtype| {
                let address = std::mem::replace(next, *next + bytes(dtype) as u64);
                Some(Operand {
                    name: "workspace",
                    dtype: dtype.compute(),
                    role,
                    place: Place::Memory { address, layout },
                })
            })
        };
        let first: Operands = inputs.iter().copied().chain(partials(Role::Write, &slice)).collect();
        let second: Operands = partials(Role::Read, &stack).chain([output]).collect();
        let first = Reduction::new(reducer, &first, &self.shape, self.folded);
        let second = Reduction::new(Reducer { map: None, ..reducer }, &second, &shape, self.folded);
        then(&[(&first, slices), (&second, 1)], needed)
    }

    pub fn run(&self, args: &mut [Arg], mut out: Arg, mut workspace: Option<Arg>) -> Result<()> {
        check_output(self.name(), "out", &out)?;
        let (inputs, mut own_workspace) = (args.len(), None::<Tensor<u8>>);
        let mut all: SmallVec<[Arg; 6]> = args.iter_mut().map(Arg::reborrow).collect();
        all.extend([out.reborrow()].into_iter().chain(workspace.as_mut().map(Arg::reborrow)));
        let device = launch_device(self.name(), &all)?;
        check_apart(self.name(), &all, inputs)?;

        if all.len() == inputs + 1 {
            let needed = self.with_passes(&all[..inputs], &all[inputs], |_| Ok(0), |_, bytes| Ok(bytes))?;
            if needed > 0 {
                // SAFETY: the first launch writes all that the second reads, and nothing else sees it.
                all.push(
                    own_workspace.insert(unsafe { uninitialized(device, DType::U8, &[needed])? }).into(),
                );
            }
        }
        let address = |bytes| all.get(inputs + 1).map_or(Ok(0), |workspace| workspace.as_workspace(bytes));
        self.with_passes(&all[..inputs], &all[inputs], address, |passes, _| {
            passes
                .iter()
                .skip(1)
                .try_for_each(|(pass, _)| pass.with_kernel(|kernel| launch::prepare(device, kernel)))?;
            for (position, &(pass, slices)) in passes.iter().enumerate() {
                let mut parameters = Parameters::default();
                let mut geometry = pass.launch(slices, &mut parameters);
                geometry.overlaps_previous = position > 0;
                // SAFETY: the kernel visits only elements of the checked layouts and of the workspace, whose
                // size has been checked, and one thread writes each output.
                pass.with_kernel(|kernel| unsafe {
                    launch::launch(device, kernel, &geometry, &mut parameters, &all)
                })?;
            }
            Ok(())
        })
    }
}

/// Refuses an output or a workspace, which follow the `inputs`, that might overlap any other argument.
fn check_apart(op: &str, args: &[Arg], inputs: usize) -> Result<()> {
    check_operand_count(op, args.len())?;
    let roles = std::iter::repeat_n(("an input", Role::Read), inputs)
        .chain([("out", Role::Write), ("workspace", Role::Write)]);
    let operands: Operands =
        args.iter().zip(roles).map(|(arg, (name, role))| arg.operand(name, role)).collect();
    Ok(check_disjoint(&operands, false)?)
}
