//! Applying any op.

use candle_core::{Result, Tensor, bail};
use kernsmith::catalog::copy;
use kernsmith::{Arg, Op};

use crate::autograd::{attach, constant, is_tracked};
use crate::memory::{Input, Output, device_of, home_of};
use crate::{Operand, Operands, Wrap};

/// Adds [`apply_op`](ApplyOp::apply_op) to candle's tensors.
pub trait ApplyOp {
    /// Does [`apply`] for an op with one result. This tensor is its first argument.
    fn apply_op(&self, op: &Op, rest: impl Operands) -> Result<Tensor>;
}

impl ApplyOp for Tensor {
    fn apply_op(&self, op: &Op, rest: impl Operands) -> Result<Tensor> {
        let operands: Vec<Operand> = [self.into()].into_iter().chain(rest.into_vec()).collect();
        match <[Tensor; 1]>::try_from(apply(op, operands)?) {
            Ok([result]) => Ok(result),
            Err(results) => bail!("{} has {} results; call `apply`", op.name(), results.len()),
        }
    }
}

/// Runs an op on tensors and numbers, and gives its results, which are in candle's graph.
///
/// candle's tensors do not change. So a `&mut` parameter is copied, and its new value comes before the results.
pub fn apply(op: &Op, operands: impl Operands) -> Result<Vec<Tensor>> {
    let operands = operands.into_vec();
    let outputs = run(op, &operands)?.into_iter().enumerate();
    outputs.map(|(number, output)| in_graph(op, &operands, number, output)).collect()
}

/// An output of this `number`, which the op has given or would give.
pub fn in_graph(op: &Op, operands: &[Operand], number: usize, output: Output) -> Result<Tensor> {
    let tensors = op.parameters().zip(operands).filter_map(|(name, operand)| Some((name, operand.tensor()?)));
    let tracked = tensors
        .filter(|(_, tensor)| is_tracked(tensor))
        .map(|(name, tensor)| (name.to_owned(), tensor.clone()));
    let (names, inputs): (Vec<String>, Vec<Tensor>) = tracked.unzip();
    if inputs.is_empty() {
        return Ok(constant(output));
    }
    let op = op.clone();
    let operands = operands.to_vec();
    attach(output, &inputs, move |gradient| {
        let backward = op.backward_from([number], &names).wrap()?;
        apply(&backward, op.with_gradients(operands.clone(), [gradient.into()]))
    })
}

fn run(op: &Op, operands: &[Operand]) -> Result<Vec<Output>> {
    let home = home_of(op.name(), operands.iter().filter_map(Operand::tensor))?;
    let device = device_of(home)?;
    let inputs = operands.iter().map(|operand| operand.tensor().map(Input::of).transpose());
    let inputs = inputs.collect::<Result<Vec<Option<Input>>>>()?;
    let mut args: Vec<Arg> = Vec::with_capacity(operands.len() + op.result_count());
    for (position, (operand, input)) in operands.iter().zip(&inputs).enumerate() {
        args.extend(match (operand, input) {
            (Operand::Number(number), _) => Some((*number).into()),
            (_, Some(input)) => Some(input.view_for(&device, op.fixed_dtype(position))?.into()),
            (_, None) => None,
        });
    }
    let op = op.adapt_numbers(&mut args).wrap()?;

    let described = op.describe_outputs(&args).wrap()?;
    // SAFETY: an op writes all of each result, and a copy does so for a `&mut` parameter. If they fail, these are dropped.
    let outputs = described.iter().map(|(dtype, shape)| unsafe { Output::new(home, *dtype, shape) });
    let mut outputs = outputs.collect::<Result<Vec<Output>>>()?;
    let mut updated = op.updated_arguments();
    for output in &mut outputs {
        let mut view = output.view(&device)?;
        match updated.next() {
            Some(position) => {
                copy::op().run([args[position].reborrow(), (&mut view).into()]).wrap()?;
                args[position] = view.into();
            }
            None => args.push(view.into()),
        }
    }
    op.run(args).wrap()?;
    Ok(outputs)
}
