//! Attention in one pass over the keys, with a user's op on the scores.
//!
//! ```
//! use kernsmith::attention::attention;
//! use kernsmith::{Device, Op, bf16};
//!
//! let device = Device::best()?;
//! let q = device.zeros::<bf16>([1, 4, 3, 64])?; // batch, heads, queries, head size
//! let k = device.zeros::<bf16>([1, 2, 3, 64])?; // two query heads share each key head
//! let v = device.upload(&[bf16::ONE; 2 * 3 * 64], [1, 2, 3, 64])?;
//!
//! let cap = Op::parse("limit * tanh(score / limit)")?;
//! let out = attention(&q, &k, &v).causal().score(cap, [30.0.into()]).run()?;
//! assert_eq!(out.to_vec()?, [bf16::ONE; 4 * 3 * 64]);
//! # Ok::<(), kernsmith::Error>(())
//! ```
//!
//! `docs/attention.md` in the repository is the reference.

// This family names nothing of the crate but what anyone can, so it also builds outside it.
mod call;
mod hopper;
mod kernel;
mod portable;
mod problem;
mod score;

use std::marker::PhantomData;

pub use call::Call;
use kernsmith::family::{self, ElementOrDyn, launch_device, uninitialized};
use kernsmith::{Arg, Input, Op, Output, Result, Tensor};

const NAME: &str = "attention";

/// `softmax(scale * q k^T) v` for each head, in `bf16` or `f16`.
///
/// `q` is `[batch, heads, queries, size]`, and so is the result. `k` and `v` are `[batch, key heads, keys, size]`, in
/// the dtype of `q` or in FP8. Neighbouring heads share a key head.
pub fn attention<'a, T>(
    q: impl Input<'a, T>,
    k: impl Into<Arg<'a>>,
    v: impl Into<Arg<'a>>,
) -> Attention<'a, T> {
    Attention {
        call: Call::default(),
        qkv: [q.into(), k.into(), v.into()],
        lengths: None,
        pages: None,
        logsumexp: None,
        score_operands: vec![],
        element: PhantomData,
    }
}

/// Which of a score op's parameters its operands are for, by their positions.
pub fn operand_positions(op: &Op) -> impl Iterator<Item = usize> {
    op.parameters()
        .enumerate()
        .filter(|(_, name)| score::supplied(name).is_none())
        .map(|(position, _)| position)
}

/// An attention that has not run yet.
#[derive(Debug)]
#[must_use = "attention does nothing until it is run"]
pub struct Attention<'a, T> {
    call: Call,
    qkv: [Arg<'a>; 3],
    lengths: Option<Arg<'a>>,
    pages: Option<Arg<'a>>,
    logsumexp: Option<Arg<'a>>,
    score_operands: Vec<Arg<'a>>,
    element: PhantomData<T>,
}

impl<'a, T> Attention<'a, T> {
    /// Hides from each query the keys that come after it. The last query is level with the last key.
    pub fn causal(mut self) -> Self {
        self.call.is_causal = true;
        self
    }

    /// Lets each query see only this many keys, of which its own is the last.
    pub fn window(mut self, keys: usize) -> Self {
        let earlier = self.call.window.replace(keys);
        self.causal().once("window", earlier)
    }

    /// Multiplies the products by this, and not by `1 / sqrt(size)`.
    pub fn scale(mut self, scale: f32) -> Self {
        let earlier = self.call.scale.replace(scale);
        self.once("scale", earlier)
    }

    /// What the stored keys and values are to be multiplied by, as those of an FP8 cache are.
    pub fn cache_scales(mut self, of_keys: f32, of_values: f32) -> Self {
        let earlier = self.call.cache_scales.replace([of_keys, of_values]);
        self.once("cache_scales", earlier)
    }

    /// How many keys each sequence has, as `[batch]` integers. Later ones are never read.
    pub fn lengths(mut self, lengths: impl Into<Arg<'a>>) -> Self {
        let earlier = self.lengths.replace(lengths.into());
        self.once("lengths", earlier)
    }

    /// Takes `k` and `v` as `[pages, key heads, keys of a page, size]`. The table is `[batch, entries]` integers, and
    /// names each sequence's pages in order.
    pub fn pages(mut self, table: impl Into<Arg<'a>>) -> Self {
        let earlier = self.pages.replace(table.into());
        self.once("pages", earlier)
    }

    /// Also writes each query's `ln(sum(exp(score)))`, as `[batch, heads, queries]`.
    pub fn logsumexp(mut self, out: impl Output<'a, f32>) -> Self {
        let earlier = self.logsumexp.replace(out.into());
        self.once("logsumexp", earlier)
    }

    /// Replaces each scaled score by what an op gives. Minus infinity hides the key.
    ///
    /// The parameters named `score`, `batch`, `head`, `query` and `key` are filled in. The `operands` are for the others:
    /// numbers, tables, and tensors that broadcast to `[batch, heads, queries, keys]`.
    pub fn score(mut self, op: Op, operands: impl IntoIterator<Item = Arg<'a>>) -> Self {
        let earlier = self.call.score.replace(op);
        self.score_operands = operands.into_iter().collect();
        self.once("score", earlier)
    }

    /// The job that writes the result to `out`.
    pub fn to(self, out: impl Output<'a, T>) -> Job<'a> {
        self.job(out.into())
    }

    /// Runs it, and gives the result in a new tensor.
    pub fn run(self) -> Result<Tensor<T>>
    where
        T: ElementOrDyn,
    {
        let [q, ..] = &self.qkv;
        let shape = q.layout().map_or(&[][..], |layout| layout.shape());
        // SAFETY: the job writes every element, and if it fails the tensor is dropped unread.
        let mut out: Tensor<T> = unsafe { uninitialized(launch_device(NAME, &self.qkv)?, q.dtype(), shape)? };
        self.job((&mut out).into()).run()?;
        Ok(out)
    }

    fn once<V>(mut self, option: &'static str, earlier: Option<V>) -> Self {
        self.call.repeated = self.call.repeated.or(earlier.map(|_| option));
        self
    }

    fn job(self, out: Arg<'a>) -> Job<'a> {
        let optional = [self.lengths, self.pages, self.logsumexp];
        let call = Call { has_optional: optional.each_ref().map(Option::is_some), ..self.call };
        let operands = self.qkv.into_iter().chain([out]).chain(optional.into_iter().flatten());
        Job::new(call, Vec::from_iter(operands.chain(self.score_operands)))
    }
}

/// An attention with its output.
pub type Job<'a> = family::Job<'a, Call>;
/// The kernels of one.
pub type Plan = family::Plan<Call>;
