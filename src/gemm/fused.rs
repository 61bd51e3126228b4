//! Quantising an op's result, in the op's own kernel where that can be done.

use kernsmith_codegen::gemm::{Part, QuantizingSink, Side};
use kernsmith_codegen::layout::Shape;

use super::call::Call;
use crate::family::{Family, Recorder, Role, check_apart, copies};
use crate::{Arg, DType, Layout, Op, OpError, Precision, Result, Tensor, reduce, rows};

/// What [`quantize`](super::quantize) takes: a tensor, a view, or an op's `lazy` form.
pub trait Quantizable<'a> {
    /// The op if there is one, and its arguments or else the matrix.
    #[doc(hidden)]
    fn into_parts(self) -> (Option<Op>, Vec<Arg<'a>>);
}

impl<'a, A: Into<Arg<'a>>> Quantizable<'a> for A {
    fn into_parts(self) -> (Option<Op>, Vec<Arg<'a>>) {
        (None, vec![self.into()])
    }
}

impl<'a, T> Quantizable<'a> for reduce::Lazy<'a, T> {
    fn into_parts(self) -> (Option<Op>, Vec<Arg<'a>>) {
        (self.op, self.args.into_vec())
    }
}

impl<'a, T> Quantizable<'a> for rows::Lazy<'a, Tensor<T>> {
    fn into_parts(self) -> (Option<Op>, Vec<Arg<'a>>) {
        (Some(self.op), self.args)
    }
}

/// The dtype and shape of what an op gives to be quantised.
pub(super) fn result_of(op: &Op, args: &[Arg]) -> Result<(DType, Shape)> {
    match &op.results(args)?[..] {
        [only] => Ok(only.clone()),
        _ => Err(OpError::misuse(op.name(), "only an op with one result can be quantised").into()),
    }
}

impl Call {
    /// The op's arguments come after the call's own operands.
    pub(super) fn quantize_result(
        &self,
        op: &Op,
        floor: bool,
        args: &[Arg],
        recorder: &mut Recorder,
    ) -> Result<Precision> {
        let (own, arguments) = args.split_at(self.parts.len());
        let (dtype, shape) = result_of(op, arguments)?;
        let roles = op.0.signature().arguments().map(|parameter| parameter.role).chain([Role::Read]);
        let of_op = arguments
            .iter()
            .zip(op.parameters().zip(roles))
            .map(|(arg, (name, role))| arg.operand(name, role));
        check_apart(args.iter().zip(self.named(own).into_iter().chain(of_op)), false)?;

        let mut plain = Call { source: None, ..self.clone() };
        plain.parts.push(Part::Values(Side::A));

        if !op.is_scheduled() {
            let checked = rows::Checked::new(op, arguments, &[])?;
            let matrix = Arg::described(dtype, Layout::contiguous(&shape)?);
            let sink = plain.with_operands(&copies(own.iter().chain([&matrix])), |operands| {
                Ok(QuantizingSink::new(operands, floor)?)
            })?;
            if let Some(sink) = sink.filter(|_| checked.can_feed_sink()) {
                return checked.record(Some(&sink), recorder);
            }
        }
        let matrix = recorder.temporary(dtype, &shape)?;
        let precision = op.record(&copies(arguments.iter().chain([&matrix])), recorder)?;
        plain.record(&copies(own.iter().chain([&matrix])), recorder)?;
        Ok(precision)
    }
}
