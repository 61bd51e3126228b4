//! What the plans of all families share.

use arrayvec::ArrayVec;
use kernsmith_codegen::kernel::Spec;
use kernsmith_codegen::layout::{MAX_OPERANDS, Operand, Place};
use kernsmith_codegen::memo::Memo;
use kernsmith_codegen::op::Slot;
use kernsmith_codegen::op::signature::Role;
use kernsmith_runtime::memory::common_device;

use crate::{Arg, DType, Device, OpError, Result, Sku, Target};

/// How a plan computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Precision {
    /// The widest type that its operands are computed in.
    pub math: DType,
    /// The type of its running results, if it has any.
    pub accumulator: Option<DType>,
    /// Whether the same operands give the same bits every time on one device.
    pub repeatable: bool,
}

/// What the plan of every family that may launch several kernels tells, from fields of these names.
macro_rules! tell_of_launches {
    ($plan:ident, $(#[$precision:meta])*) => {
        impl $plan {
            /// The kernels, in the order of their first launches.
            pub fn skus(&self) -> &[Sku] {
                &self.skus
            }

            /// The bytes of scratch memory that the planned job needs.
            pub fn workspace_size(&self) -> usize {
                self.workspace_size
            }

            $(#[$precision])*
            pub fn precision(&self) -> Precision {
                self.precision
            }
        }
    };
}
pub(crate) use tell_of_launches;

pub(crate) type Operands<'a> = ArrayVec<Operand<'a>, MAX_OPERANDS>;
pub(crate) type DTypes = ArrayVec<DType, MAX_OPERANDS>;

#[inline]
pub(crate) fn dtypes(op: &str, args: &[Arg]) -> Result<DTypes> {
    check_operand_count(op, args.len())?;
    Ok(args.iter().map(Arg::dtype).collect())
}

#[inline]
pub(crate) fn check_operand_count(op: &str, count: usize) -> Result<()> {
    if count <= MAX_OPERANDS { Ok(()) } else { Err(OpError::too_many_operands(op).into()) }
}

/// Pairs each slot with the next argument. An index takes none, and counts over all axes.
#[inline]
pub(crate) fn bind<'a>(
    slots: &'a [Slot],
    args: impl IntoIterator<Item = &'a Arg<'a>>,
    operands: &mut Operands<'a>,
) {
    let mut args = args.into_iter();
    operands.extend(slots.iter().map_while(|slot| {
        let place =
            if slot.role == Role::Index { Place::Index { axes: u8::MAX } } else { args.next()?.place() };
        Some(Operand { name: &slot.name, dtype: slot.dtype, role: slot.role, place })
    }));
}

/// Refuses an argument that cannot be written, in a place that is.
#[inline]
pub(crate) fn check_output(op: &str, name: &str, arg: &Arg) -> Result<()> {
    if arg.is_writable() || arg.is_described() {
        return Ok(());
    }
    Err(OpError::misuse(op, format!("`{name}` is written, so pass a `&mut Tensor` or a `ViewMut`")).into())
}

/// The device that a launch over `args` goes to. It reports a bad index of an earlier call.
#[inline]
pub(crate) fn launch_device<'a>(op: &str, args: &[Arg<'a>]) -> Result<&'a Device> {
    if args.iter().any(Arg::is_described) {
        return Err(
            OpError::misuse(op, "a described operand has no memory, so it can only be planned with").into()
        );
    }
    let device = common_device(args)?.ok_or_else(|| {
        OpError::misuse(op, "no operand is on a device; pass a tensor, or write `into` one")
    })?;
    device.check_alarms(args)?;
    Ok(device)
}

/// The target of a plan over `args`: their device's, or the host if they have none.
pub(crate) fn plan_target(args: &[Arg]) -> Result<Target> {
    Ok(common_device(args)?.map_or(Target::HOST, Device::target))
}

/// SKUs, each rendered once.
#[derive(Default)]
pub(crate) struct SkuSet {
    seen: Memo<()>,
    pub skus: Vec<Sku>,
}

impl SkuSet {
    pub fn add<S: Spec>(&mut self, spec: &S, target: Target) -> Result<()> {
        self.seen.get_or_try(&(S::FAMILY, spec, target), || {
            Sku::new(spec, target).map(|sku| self.skus.push(sku))
        })?;
        Ok(())
    }
}
