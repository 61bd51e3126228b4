//! Checks an attention's operands against each other, and sorts what a kernel is compiled for from what it is given.

use std::fmt;

use kernsmith::family::{Address, Alarm, IndexCheck, Operand, Strided, parameters};
use kernsmith::{DType, OpError};

use super::{Call, NAME};

/// What a kernel moves at once.
pub const CHUNK_BYTES: usize = 16;
/// Tensor cores take this much of a row at once.
const ROW_STEP_BYTES: usize = 32;
/// A query's sums must fit a thread's registers.
const MAX_HEAD_SIZE: usize = 256;
/// Positions are `i32`s, and so are their sums with [`UNBOUNDED`].
const MAX_COUNT: usize = 1 << 29;
const UNBOUNDED: i32 = 1 << 30;

const BAD_LENGTH: IndexCheck = IndexCheck {
    op: NAME,
    operand: "lengths",
    rule: "each must be from 0 to the number of keys that a sequence has room for",
};
const BAD_PAGE: IndexCheck =
    IndexCheck { op: NAME, operand: "pages", rule: "each must be the number of a page of the cache" };

/// What every kernel of a call is compiled for. No count of queries or of keys is part of it.
#[derive(Clone, Copy, Hash)]
pub struct Form {
    pub element: DType,
    pub cached: DType,
    pub size: usize,
    pub length: Option<DType>,
    /// The table's dtype, and the keys of a page.
    pub paging: Option<(DType, usize)>,
    /// Whether scores are scaled before the greatest is found.
    pub scales_first: bool,
}

parameters! {
    /// The `Problem` of problem.cuh.
    #[derive(Clone, Copy)]
    pub struct Operands {
        pub q: Strided<4>,
        pub k: Strided<4>,
        pub v: Strided<4>,
        out: Strided<4>,
        logsumexp: Strided<3>,
        lengths: Strided<1>,
        pages: Strided<2>,
        pub group: u32,
        capacity: i32,
        behind: i32,
        ahead: i32,
        scale: f32,
        value_scale: f32,
        bad_length: Option<Alarm>,
        bad_page: Option<Alarm>,
    }
}

pub struct Problem {
    pub form: Form,
    pub operands: Operands,
}

impl Problem {
    pub fn new(
        call: &Call,
        [q, k, v, out]: [Operand; 4],
        [lengths, pages, logsumexp]: [Option<&Operand>; 3],
    ) -> Result<Problem, OpError> {
        let queries = Strided::<4>::of(NAME, &q)?;
        let keys = Strided::<4>::of(NAME, &k)?;
        let values = Strided::<4>::of(NAME, &v)?;
        let [batch, heads, query_count, size] = queries.shape;
        let [items, key_heads, item_keys, _] = keys.shape;
        check_dtypes([&q, &k, &v, &out], [lengths, pages, logsumexp])?;
        check_head_size(size, k.dtype)?;
        check_shape(
            "k",
            keys.shape,
            [if pages.is_some() { items } else { batch }, key_heads, item_keys, size],
        )?;
        check_shape("v", values.shape, keys.shape)?;
        require(key_heads > 0 && heads.is_multiple_of(key_heads), "k", || {
            format!("has {key_heads} heads, which must divide the {heads} of `q`")
        })?;

        let table = pages.map(|pages| Strided::<2>::of(NAME, pages)).transpose()?;
        let entries = table.map_or(1, |table| table.shape[1]);
        table.map_or(Ok(()), |table| check_shape("pages", table.shape, [batch, entries]))?;
        let capacity = entries.saturating_mul(item_keys);
        let counts = [
            ("q", "queries over all heads", batch * heads * query_count),
            ("k", "keys", capacity),
            ("k", "pages", items),
        ];
        for (operand, what, count) in counts {
            require(count <= MAX_COUNT, operand, || format!("may have {MAX_COUNT} {what}, and has {count}"))?;
        }

        let [key_scale, value_scale] = call.cache_scales.unwrap_or([1.0; 2]);
        let scale = call.scale.unwrap_or((size as f32).sqrt().recip()) * key_scale;
        if !(scale.is_finite() && value_scale.is_finite()) {
            return Err(OpError::misuse(NAME, "its scales must be finite"));
        }
        if call.window == Some(0) {
            return Err(OpError::misuse(NAME, "a window must have at least one key"));
        }

        let form = Form {
            element: q.dtype,
            cached: k.dtype,
            size,
            length: lengths.map(|lengths| lengths.dtype),
            paging: pages.map(|pages| (pages.dtype, item_keys.max(1))),
            // Only a positive scale keeps the scores' order, and leaves a hidden key's at minus infinity.
            scales_first: call.score.is_some() || !(f32::MIN_POSITIVE..f32::MAX / 2.0).contains(&scale),
        };
        let operands = Operands {
            q: queries,
            k: keys,
            v: values,
            out: Strided::broadcast(NAME, &out, queries.shape)?,
            logsumexp: broadcast_or_null(logsumexp, [batch, heads, query_count])?,
            lengths: broadcast_or_null(lengths, [batch])?,
            pages: broadcast_or_null(pages, [batch, entries])?,
            group: (heads / key_heads) as u32,
            capacity: capacity as i32,
            behind: call.window.map_or(UNBOUNDED, |keys| keys.min(MAX_COUNT) as i32 - 1),
            ahead: if call.is_causal { 0 } else { UNBOUNDED },
            scale,
            value_scale,
            bad_length: lengths.map(|_| Alarm(BAD_LENGTH)),
            bad_page: pages.map(|_| Alarm(BAD_PAGE)),
        };
        Ok(Problem { form, operands })
    }

    /// Batch, heads, queries and keys.
    pub fn scores_shape(&self) -> [usize; 4] {
        let [batch, heads, queries, _] = self.operands.q.shape;
        [batch, heads, queries, self.operands.capacity as usize]
    }

    /// The most keys that the queries of one head may see between them.
    pub fn keys_seen(&self) -> usize {
        let [.., queries, keys] = self.scores_shape();
        keys.min(self.operands.behind as usize + queries)
    }

    pub fn is_causal(&self) -> bool {
        self.operands.ahead == 0
    }
}

impl Form {
    /// Of one key or one value.
    pub fn row_bytes(&self) -> usize {
        self.size * self.cached.size()
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}/d{}", self.element, self.cached, self.size)?;
        self.length.map_or(Ok(()), |dtype| write!(f, "/lengths:{dtype}"))?;
        self.paging.map_or(Ok(()), |(dtype, keys)| write!(f, "/pages{keys}:{dtype}"))?;
        f.write_str(if self.scales_first { "/scaled" } else { "" })
    }
}

fn check_dtypes(
    [q, k, v, out]: [&Operand; 4],
    [lengths, pages, logsumexp]: [Option<&Operand>; 3],
) -> Result<(), OpError> {
    use DType::*;
    require(matches!(q.dtype, BF16 | F16), "q", || format!("must hold bf16 or f16, not {}", q.dtype))?;
    require(k.dtype == q.dtype || matches!(k.dtype, E4M3 | E5M2), "k", || {
        format!("must hold {} as `q` does, or FP8, not {}", q.dtype, k.dtype)
    })?;
    OpError::check_dtype(NAME, "v", k.dtype, v.dtype)?;
    OpError::check_dtype(NAME, "out", q.dtype, out.dtype)?;
    for indices in lengths.into_iter().chain(pages) {
        let is_integer = !indices.dtype.is_inexact() && indices.dtype != Bool;
        require(is_integer, indices.name, || format!("must hold integers, not {}", indices.dtype))?;
    }
    logsumexp.map_or(Ok(()), |own| OpError::check_dtype(NAME, own.name, F32, own.dtype))
}

fn check_head_size(size: usize, cached: DType) -> Result<(), OpError> {
    let step = ROW_STEP_BYTES / cached.size();
    require(size.is_multiple_of(step) && (step..=MAX_HEAD_SIZE).contains(&size), "q", || {
        format!("has heads of {size}, which must be a multiple of {step} up to {MAX_HEAD_SIZE}")
    })
}

fn check_shape<const RANK: usize>(
    operand: &str,
    own: [usize; RANK],
    wanted: [usize; RANK],
) -> Result<(), OpError> {
    require(own == wanted, operand, || format!("must be {wanted:?}, and its shape is {own:?}"))
}

fn require(holds: bool, operand: &str, rule: impl FnOnce() -> String) -> Result<(), OpError> {
    if holds { Ok(()) } else { Err(OpError::bad_operand(NAME, operand, rule())) }
}

fn broadcast_or_null<const RANK: usize>(
    operand: Option<&Operand>,
    shape: [usize; RANK],
) -> Result<Strided<RANK>, OpError> {
    let null = Strided { first: Address::NULL, shape, strides: [0; RANK] };
    operand.map_or(Ok(null), |operand| Strided::broadcast(NAME, operand, shape))
}
