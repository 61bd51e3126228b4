//! Ready-made ops, with NumPy's meanings and mostly its names. Each is declared with [`macro@crate::op`], as yours would be.

use std::sync::LazyLock;

use kernsmith_codegen::elementwise::{ElementwiseKernel, Variant};
use kernsmith_codegen::kernel::Spec;

use crate::{DType, Op, OpError, Result, Sku};

macro_rules! catalog {
    ($($module:ident: $($name:ident)*;)*) => {
        $(pub use $module::{$($name),*};)*

        /// Every op of the catalog.
        pub fn all() -> &'static [Op] {
            static ALL: LazyLock<Vec<Op>> = LazyLock::new(|| vec![$($($name::op(),)*)*]);
            &ALL
        }
    };
}

mod activation;
mod arithmetic;
pub(crate) mod derivatives;
mod logic;
mod maths;
mod movement;
mod random;
mod rows;

pub use movement::detach;
pub use random::philox;

catalog! {
    arithmetic: add sub mul div pow floor_divide remainder fmod neg abs sign square reciprocal conj real imag
        maximum minimum fmax fmin clamp lerp copysign nextafter;
    logic: equal not_equal less less_equal greater greater_equal isnan isinf isfinite signbit
        logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not left_shift right_shift;
    maths: sqrt rsqrt cbrt hypot exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2
        sinh cosh tanh asinh acosh atanh erf erfc floor ceil trunc round round_away;
    activation: relu sigmoid silu gelu;
    movement: copy fill cast select;
    random: uniform normal dropout;
    rows: softmax log_softmax logsumexp rms_norm layer_norm cross_entropy cumsum cumprod;
}

/// The op of this name.
pub fn find(name: &str) -> Option<&'static Op> {
    all().iter().find(|op| op.name() == name)
}

/// The kernel that a SKU's name stands for, if it is an elementwise kernel of the catalog or of an expression
/// over it. A name with a `#` in it does not say enough; look for that one in a [`Cache`](crate::Cache), a
/// [`Record`](crate::Record) or a [`Bundle`](crate::Bundle).
pub fn sku(name: &str) -> Result<Sku> {
    let unknown = || OpError::misuse(name, "this does not name an elementwise kernel of the catalog");
    let [ElementwiseKernel::FAMILY, label, dtypes, variant, target] = name.split(':').collect::<Vec<_>>()[..]
    else {
        return Err(unknown().into());
    };
    let (arguments, _) = dtypes.split_once('>').filter(|_| !name.contains('#')).ok_or_else(unknown)?;
    let dtypes = dtypes.split([',', '>']).map(str::parse).collect::<Result<Vec<DType>, _>>()?;
    let (arguments, results) = dtypes.split_at(arguments.split(',').count());

    let op = find(label).cloned().map_or_else(|| Op::parse(label), Ok)?;
    let variant = Variant::named(variant).ok_or_else(unknown)?;
    op.0.check_elementwise()?;
    let may_be_plain = arguments.iter().map(|&dtype| dtype == DType::F32).collect();
    let sku = Sku::new(
        &ElementwiseKernel::new(op.0.any_program(arguments, may_be_plain, results)?, &variant)?,
        target.parse().map_err(|_| unknown())?,
    )?;
    if sku.to_string() == name { Ok(sku) } else { Err(unknown().into()) }
}
