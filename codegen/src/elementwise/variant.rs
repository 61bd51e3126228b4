//! All that tells one elementwise kernel of an op from another, and its name.

use std::fmt;
use std::hash::{Hash, Hasher};

use arrayvec::ArrayVec;

use crate::layout::{Access, Index, MAX_OPERANDS, MAX_RANK};

/// How the elements are shared among threads and blocks. It changes only a kernel's speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Blocking {
    pub(super) threads: u16,
    /// Vectors for each thread.
    pub(super) unroll: u8,
    /// The height of a tile, or 0 in a sweep.
    pub(super) rows: u16,
}

impl Blocking {
    #[inline]
    pub(super) fn elements(self, width: u8) -> usize {
        usize::from(self.threads) * usize::from(self.unroll) * usize::from(width)
    }

    /// A tile's columns and rows.
    #[inline]
    pub(super) fn tile(self, width: u8) -> Option<[usize; 2]> {
        let rows = usize::from(self.rows);
        self.elements(width).checked_div(rows).map(|columns| [columns, rows])
    }
}

impl fmt::Display for Blocking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "t{}x{}", self.threads, self.unroll)?;
        if self.rows > 0 { write!(f, "h{}", self.rows) } else { Ok(()) }
    }
}

/// The layout class and launch shape of an elementwise kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variant {
    /// Whether it is the kernel for contiguous, aligned operands, which takes no strides.
    pub(super) flat: bool,
    pub(super) rank: u8,
    pub(super) index: Index,
    /// Elements in a vector.
    pub(super) width: u8,
    /// Whether a vector can run over the end of a row.
    pub(super) ragged: bool,
    pub(super) blocking: Blocking,
    pub(super) accesses: ArrayVec<Access, MAX_OPERANDS>,
}

impl Default for Variant {
    #[inline]
    fn default() -> Variant {
        let blocking = Blocking::default();
        let accesses = ArrayVec::new();
        Variant { flat: false, rank: 1, index: Index::I32, width: 1, ragged: false, blocking, accesses }
    }
}

impl Hash for Variant {
    /// As few bytes and writes as it can be, since every launch does this.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Variant {
            flat,
            rank,
            index,
            width,
            ragged,
            blocking: Blocking { threads, unroll, rows },
            ref accesses,
        } = *self;
        let [t0, t1] = threads.to_le_bytes();
        let [r0, r1] = rows.to_le_bytes();
        state.write(&[
            flat.into(),
            rank,
            index as u8,
            width,
            ragged.into(),
            t0,
            t1,
            unroll,
            r0,
            r1,
            accesses.len() as u8,
        ]);
        state.write_u128(accesses.iter().fold(0, |packed, &access| packed << 4 | access as u128));
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Variant { flat, rank, index, width, ragged, blocking, accesses } = self;
        let walk = if *flat {
            "flat"
        } else if blocking.rows > 0 {
            "tiles"
        } else {
            "sweep"
        };
        let ragged = if *ragged { "-ragged" } else { "" };
        write!(f, "{walk}{ragged}.r{rank}.{}.v{width}.{blocking}.{}", index.name(), Access::list(accesses))
    }
}

impl Variant {
    /// The variant that displays as `name`. It serves to inspect a kernel, never to launch one.
    pub fn named(name: &str) -> Option<Variant> {
        let [walk, rank, index, width, blocking, accesses] = name.split('.').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (threads, rest) = blocking.strip_prefix('t')?.split_once('x')?;
        let (unroll, rows) = rest.split_once('h').unwrap_or((rest, "0"));
        let access = |name| Access::NAMES.iter().find(|(_, known)| *known == name).map(|(access, _)| *access);
        let variant = Variant {
            rank: rank
                .strip_prefix('r')?
                .parse()
                .ok()
                .filter(|&rank| (1..=MAX_RANK).contains(&usize::from(rank)))?,
            index: if index == "i32" { Index::I32 } else { Index::I64 },
            width: width.strip_prefix('v')?.parse().ok().filter(|&width| width <= 16)?,
            flat: walk.starts_with("flat"),
            ragged: walk.ends_with("-ragged"),
            blocking: Blocking {
                threads: threads.parse().ok().filter(|&threads| threads <= 1024)?,
                unroll: unroll.parse().ok().filter(|&unroll| unroll <= 32)?,
                rows: rows.parse().ok()?,
            },
            accesses: accesses.split('+').take(MAX_OPERANDS).map(access).collect::<Option<_>>()?,
        };
        (variant.to_string() == name).then_some(variant)
    }
}
