//! Attention on candle's tensors.

use candle_core::{Context, Result, Tensor, bail};
use kernsmith::attention::Attention;
use kernsmith::{Arg, Device, Dyn, Op};

use crate::autograd::{attach, is_tracked};
use crate::memory::{Input, Output, device_of, home_of};
use crate::{Operand, Wrap};

/// The options of [`attention`], each as the method of that name in [`kernsmith::attention::Attention`] has it.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct AttentionOptions {
    pub causal: bool,
    pub window: Option<usize>,
    pub scale: Option<f32>,
    pub cache_scales: Option<[f32; 2]>,
    pub lengths: Option<Tensor>,
    pub pages: Option<Tensor>,
    pub score: Option<(Op, Vec<Operand>)>,
}

/// `softmax(scale * q k^T) v` for `[batch, heads, tokens, size]` in `bf16` or `f16`, where heads may share keys.
///
/// A backward pass that reaches it is an error.
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, options: &AttentionOptions) -> Result<Tensor> {
    let AttentionOptions { lengths, pages, score, .. } = options;
    let operands = score.iter().flat_map(|(_, operands)| operands).filter_map(Operand::tensor);
    let tensors: Vec<&Tensor> = [q, k, v].into_iter().chain(lengths).chain(pages).chain(operands).collect();
    let device = device_of(home_of("attention", tensors.iter().copied())?)?;
    let inputs = tensors.iter().map(|tensor| Input::of(tensor)).collect::<Result<Vec<Input>>>()?;
    let dtype = inputs[0].view(&device)?.dtype();
    // SAFETY: attention writes all of it.
    let mut output = unsafe { Output::new(q.device(), dtype, q.dims())? };
    describe(&device, &inputs, options)?.to(output.view(&device)?).run().wrap()?;
    drop(inputs);

    let tracked: Vec<Tensor> = tensors.into_iter().filter(|tensor| is_tracked(tensor)).cloned().collect();
    attach(output, &tracked, |_| bail!("kernsmith's attention has no backward pass; detach its inputs"))
}

/// There is an input for each tensor, in the order of the arguments and the options.
fn describe<'a>(
    device: &'a Device,
    inputs: &'a [Input],
    options: &AttentionOptions,
) -> Result<Attention<'a, Dyn>> {
    let mut inputs = inputs.iter();
    let mut next = || inputs.next().context("an input is missing");
    let mut call =
        kernsmith::attention::attention(next()?.view(device)?, next()?.view(device)?, next()?.view(device)?);
    call = if options.causal { call.causal() } else { call };
    call = options.window.into_iter().fold(call, Attention::window);
    call = options.scale.into_iter().fold(call, Attention::scale);
    if let Some([of_keys, of_values]) = options.cache_scales {
        call = call.cache_scales(of_keys, of_values);
    }
    if options.lengths.is_some() {
        call = call.lengths(next()?.view(device)?);
    }
    if options.pages.is_some() {
        call = call.pages(next()?.view(device)?);
    }
    let Some((op, operands)) = &options.score else { return Ok(call) };
    let mut positions = kernsmith::attention::operand_positions(op);
    let mut args: Vec<Arg> = vec![];
    for operand in operands {
        let dtype = positions.next().and_then(|position| op.fixed_dtype(position));
        args.push(match operand {
            Operand::Number(number) => (*number).into(),
            Operand::Tensor(_) => next()?.view_for(device, dtype)?.into(),
        });
    }
    Ok(call.score(op.clone(), args))
}
