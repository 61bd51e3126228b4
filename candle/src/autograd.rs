//! Puts a result that has been computed into candle's graph.
//!
//! A node of that graph has at most three inputs. So further ones hang from a chain of links, which are nodes whose own
//! value is never used. The result's node comes first in a backward pass, and leaves the links their gradients.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, ThreadId};

use candle_core::op::BackpropOp;
use candle_core::{
    Context, CpuStorage, CudaStorage, CustomOp1, CustomOp2, CustomOp3, Layout, Result, Shape, Storage,
    Tensor, bail,
};
use kernsmith::DType;

use crate::memory::Output;

const NODE_INPUTS: usize = 3;

/// From a result's gradient, gives that of each input.
type Backward = Box<dyn Fn(&Tensor) -> Result<Vec<Tensor>> + Send + Sync>;
/// The gradients that links have yet to give, for each thread that is in a backward pass.
type Waiting = Arc<Mutex<HashMap<ThreadId, Vec<Tensor>>>>;

/// Whether a tensor needs a gradient.
pub fn is_tracked(tensor: &Tensor) -> bool {
    tensor.track_op() && tensor.dtype().is_float()
}

/// A result that has no gradient.
pub fn constant(output: Output) -> Tensor {
    Tensor::from_storage(output.storage, output.shape, BackpropOp::none(), false)
}

/// A result of these `inputs`, which are all tracked.
pub fn attach(
    output: Output,
    inputs: &[Tensor],
    backward: impl Fn(&Tensor) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> Result<Tensor> {
    if inputs.is_empty() || !output.storage.dtype().is_float() {
        return Ok(constant(output));
    }
    node(output, inputs, Some(Box::new(backward)), &Waiting::default())
}

fn node(output: Output, inputs: &[Tensor], backward: Option<Backward>, waiting: &Waiting) -> Result<Tensor> {
    let has_link = inputs.len() > NODE_INPUTS;
    let node = Node { output: Mutex::new(Some(output)), backward, has_link, waiting: waiting.clone() };
    match inputs {
        [a] => a.apply_op1(node),
        [a, b] => a.apply_op2(b, node),
        [a, b, c] => a.apply_op3(b, c, node),
        [earlier @ .., b, c] => {
            // SAFETY: a link's value is never read.
            let unused = unsafe { Output::new(b.device(), DType::F32, &[])? };
            self::node(unused, earlier, None, waiting)?.apply_op3(b, c, node)
        }
        [] => bail!("a node needs an input"),
    }
}

struct Node {
    /// Until candle asks for it.
    output: Mutex<Option<Output>>,
    /// A link has none.
    backward: Option<Backward>,
    /// Whether its first input is a link.
    has_link: bool,
    waiting: Waiting,
}

impl Node {
    fn take(&self) -> Option<(Storage, Shape)> {
        let output = self.output.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        Some((output.storage, output.shape))
    }

    fn on_cpu(&self) -> Result<(CpuStorage, Shape)> {
        let Some((Storage::Cpu(storage), shape)) = self.take() else { bail!("the result is not on the CPU") };
        Ok((storage, shape))
    }

    fn on_cuda(&self) -> Result<(CudaStorage, Shape)> {
        let Some((Storage::Cuda(storage), shape)) = self.take() else { bail!("the result is not on CUDA") };
        Ok((storage, shape))
    }

    /// Those of its inputs, of which this is the `first`.
    fn gradients<const INPUTS: usize>(
        &self,
        first: &Tensor,
        gradient: &Tensor,
    ) -> Result<[Option<Tensor>; INPUTS]> {
        let thread = thread::current().id();
        let waiting = || self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let mut gradients = match &self.backward {
            Some(backward) => backward(gradient)?,
            None => waiting().remove(&thread).context("a link came before its result")?,
        };
        let mut own = [const { None }; INPUTS];
        own[usize::from(self.has_link)..].iter_mut().rev().for_each(|place| *place = gradients.pop());
        if self.has_link {
            own[0] = Some(first.zeros_like()?);
            waiting().insert(thread, gradients);
        }
        Ok(own)
    }
}

macro_rules! custom_op {
    ($name:ident($($other:ident),*) -> $gradients:ty, $convert:expr) => {
        impl $name for Node {
            fn name(&self) -> &'static str {
                "kernsmith"
            }

            fn cpu_fwd(&self, _: &CpuStorage, _: &Layout, $($other: &CpuStorage, _: &Layout),*) -> Result<(CpuStorage, Shape)> {
                self.on_cpu()
            }

            fn cuda_fwd(&self, _: &CudaStorage, _: &Layout, $($other: &CudaStorage, _: &Layout),*) -> Result<(CudaStorage, Shape)> {
                self.on_cuda()
            }

            fn bwd(&self, first: &Tensor, $($other: &Tensor,)* _: &Tensor, gradient: &Tensor) -> Result<$gradients> {
                self.gradients(first, gradient).map($convert)
            }
        }
    };
}

custom_op!(CustomOp1() -> Option<Tensor>, |[a]| a);
custom_op!(CustomOp2(_b) -> (Option<Tensor>, Option<Tensor>), |[a, b]| (a, b));
custom_op!(CustomOp3(_b, _c) -> (Option<Tensor>, Option<Tensor>, Option<Tensor>), |[a, b, c]| (a, b, c));
