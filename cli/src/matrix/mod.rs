//! Arrays of any rank as the batches of matrices that the library multiplies, and their files.

use kernsmith::Tensor;
use kernsmith::gemm::{Matrix, Quantized};

mod dense;
mod quantized;
mod rows;
mod weight;

pub use dense::{Dense, OutputDType, stage};
pub use quantized::{Stored, padded_columns, scaled_format};
pub use rows::{Rows, Shape};
pub use weight::Weight;

/// One operand of a GEMM, on a device.
pub enum Operand {
    Dense(Tensor),
    Quantized(Box<Quantized>),
}

impl Operand {
    /// The same matrices, with these axes in place of the one that their batch has.
    pub fn with_batch(self, batch: &[usize]) -> kernsmith::Result<Operand> {
        let unfolded = |values: Tensor| {
            let shape = [batch, &values.shape()[values.shape().len() - 2..]].concat();
            values.reshape(shape)
        };
        Ok(match self {
            Operand::Dense(tensor) => Operand::Dense(unfolded(tensor)?),
            Operand::Quantized(mut quantized) => {
                quantized.values = unfolded(quantized.values)?;
                Operand::Quantized(quantized)
            }
        })
    }

    pub fn matrix(&self) -> Matrix<'_> {
        match self {
            Operand::Dense(tensor) => tensor.into(),
            Operand::Quantized(quantized) => (&**quantized).into(),
        }
    }
}
