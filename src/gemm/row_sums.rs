//! The sums of an operand's rows, which are cuBLASLt's BGRADA and BGRADB.
//!
//! They are a product of their own, of a row of ones by that operand, so every format and layout has them.

use kernsmith_codegen::gemm::{Matrix, Part, Side};

use super::Code;
use super::call::Call;
use super::task::Task;
use crate::family::{Family, Recorder, copies};
use crate::steps::{self, Memory};
use crate::{Arg, DType, Layout, OpError, Result, Scalar};

/// The dtype of the ones, which loses nothing of this code.
fn partner_of(code: Code) -> DType {
    match code {
        Code::F16 | Code::BF16 | Code::F32 | Code::F64 | Code::I8 => code.dtype(),
        _ => DType::BF16,
    }
}

/// The part that an operand of `side` plays as B.
fn as_b(part: Part, side: Side) -> Option<Part> {
    let all = [Part::Values, Part::Scales, Part::TensorScale, Part::ColumnOrder];
    all.into_iter().find(|of| of(side) == part).map(|of| of(Side::B))
}

impl Call {
    /// Records each that is asked for.
    pub(super) fn sum_rows(&self, args: &[Arg], recorder: &mut Recorder) -> Result<()> {
        for (part, out) in self.parts.iter().zip(args) {
            if let Part::RowSums(side) = *part {
                self.sum_rows_of(side, args, out, recorder)?;
            }
        }
        Ok(())
    }

    fn sum_rows_of(&self, side: Side, args: &[Arg], out: &Arg, recorder: &mut Recorder) -> Result<()> {
        let name = Part::RowSums(side).name();
        if self.has(Part::Offsets) || self.has(Part::Picks) {
            return Err(OpError::misuse(
                self.name(),
                format!("rows that are grouped or gathered have no {name}"),
            )
            .into());
        }
        let own: Vec<(Part, &Arg)> =
            self.parts.iter().zip(args).filter_map(|(part, arg)| Some((as_b(*part, side)?, arg))).collect();
        let values = own.iter().find(|(part, _)| *part == Part::Values(Side::B)).map(|(_, values)| *values);
        let format = values.and_then(|values| Matrix::format_of(self.formats[side as usize], values.dtype()));
        let shape = values.and_then(Arg::layout).map_or(&[][..], Layout::shape);
        let (Some(format), [rows @ .., stored_columns]) = (format, shape) else { return Ok(()) };
        let Some(layout) = out.layout().filter(|layout| layout.shape() == rows) else {
            let rule =
                format!("must have the shape {rows:?}, for the rows of `{}`", Part::Values(side).name());
            return Err(OpError::bad_operand(self.name(), name, rule).into());
        };

        let dtype = partner_of(format.code());
        let holds_sums = match out.dtype() {
            DType::F16 | DType::BF16 | DType::F32 => true,
            DType::F64 => matches!(dtype, DType::F64 | DType::I8),
            DType::I32 => dtype == DType::I8,
            _ => false,
        };
        if !holds_sums {
            let rule = format!("is {}, which a product of {format} cannot write", out.dtype());
            return Err(OpError::bad_operand(self.name(), name, rule).into());
        }
        let ones = recorder.temporary(dtype, &[1, format.columns(*stored_columns)])?;
        steps::fill(recorder, Scalar::from(1u8), &Memory::of(&ones)?)?;
        let mut call = Call { portable: self.portable, ..Call::new(Task::Product) };
        call.formats[Side::B as usize] = Some(format);
        call.parts.extend([Part::Values(Side::A), Part::Values(Side::D)]);
        call.parts.extend(own.iter().map(|(part, _)| *part));
        let as_row = Arg::described(out.dtype(), layout.unsqueeze(-2)?).stand_in(Memory::of(out)?.address);
        let operands = copies([&ones, &as_row].into_iter().chain(own.iter().map(|(_, arg)| *arg)));
        call.record(&operands, recorder).map(drop)
    }
}
