//! Arrays of any rank as the batches of matrices that the library multiplies, and their files.

use kernsmith::Tensor;
use kernsmith::gemm::{Matrix, Quantized};

mod dense;
mod quantized;
mod rows;
mod weight;

pub use dense::{Dense, OutputDType};
pub use quantized::{Stored, padded_columns, scaled_format};
pub use rows::{Rows, Shape};
pub use weight::Weight;

/// One operand of a GEMM, on a device.
pub enum Operand {
    Dense(Tensor),
    Quantized(Box<Quantized>),
}

impl Operand {
    pub fn matrix(&self) -> Matrix<'_> {
        match self {
            Operand::Dense(tensor) => tensor.into(),
            Operand::Quantized(quantized) => (&**quantized).into(),
        }
    }
}
