//! Quantising inside a row op's kernel.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::instance::{Argument, Instance};
use super::members::{Rows, Scales};
use super::operands::Factor;
use super::{Conversion, Operands, Scaling};
use crate::kernel::{Address, Parameters};
use crate::op::OpError;
use crate::parameters;
use crate::rows::{SINK_WIDTH, Sink};

parameters! {
    /// Of sink.cuh.
    struct QuantizeResult { codes: Rows, scales: Scales, given: Factor, kept: Address }
}

/// Takes the rows of a matrix, and writes their codes and scales.
pub struct QuantizingSink {
    instance: Instance,
    scaling: Scaling,
}

impl QuantizingSink {
    /// Checks a call that quantises, as [`Conversion::quantize`] does. There is no sink if a scale depends on other
    /// rows, or if the rows are not whole vectors.
    pub fn new(operands: &Operands, floor: bool) -> Result<Option<QuantizingSink>, OpError> {
        let (x, out, given) = Conversion::check_quantize(operands, floor)?;
        let scaling = out.format.scaling;
        let [items, rows, columns] = x.shape;
        let spans_rows = scaling == Scaling::Block128 || out.tensor_scale.is_some() && given.is_none();
        let is_countable = (1..=u32::MAX as usize).contains(&(items * rows));
        if spans_rows
            || scaling.is_row_major()
            || !is_countable
            || columns == 0
            || !columns.is_multiple_of(SINK_WIDTH)
        {
            return Ok(None);
        }
        let members = QuantizeResult {
            codes: Rows::of(&out),
            scales: Scales::of(&out),
            given: given.unwrap_or(Factor::ONE),
            kept: out.tensor_scale.map_or(Address::NULL, |kept| Address(kept.address)),
        };
        let label = if floor { "quantize-floor" } else { "quantize" };
        let arguments = [
            Argument::Code(x.format.code),
            Argument::rows(&out),
            Argument::Scaling(scaling),
            Argument::Flag(floor),
        ];
        Ok(Some(QuantizingSink {
            instance: Instance::new(label, "QuantizeResult", members).of(arguments),
            scaling,
        }))
    }
}

impl Sink for QuantizingSink {
    fn header(&self) -> &'static str {
        "gemm/sink.cuh"
    }

    fn definition(&self) -> String {
        let declaration = self.instance.declaration();
        let assertions = self.instance.assertions("Sink");
        format!("namespace gemm {{\nusing Sink = {declaration};\n}}\nusing gemm::Sink;\n{assertions}")
    }

    fn hash_type(&self, mut state: &mut dyn Hasher) {
        self.instance.hash(&mut state);
    }

    fn put(&self, parameters: &mut Parameters) {
        self.instance.put(parameters);
    }

    fn block(&self) -> usize {
        self.scaling.block().unwrap_or(1)
    }

    fn folds(&self) -> bool {
        self.scaling == Scaling::Row
    }
}

impl fmt::Display for QuantizingSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.instance.fmt(f)
    }
}
