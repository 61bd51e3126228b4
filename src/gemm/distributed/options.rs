//! The settings of a communicator.

use std::time::Duration;

use super::schedule::Ring;
use crate::{DType, Device, OpError};

const MAX_RANKS: usize = 1 << 12;
/// NCCL never has more channels.
const MAX_SPARED: usize = 64;

/// How a [`Communicator`](super::Communicator) works. The ranks must agree on all but the timeout.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(super) timeout: Duration,
    pub(super) chunks: usize,
    pub(super) spared: usize,
    pub(super) partial_sums: DType,
    pub(super) is_plain_alone: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            timeout: Duration::from_secs(60),
            chunks: 8,
            spared: 16,
            partial_sums: DType::F32,
            is_plain_alone: true,
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// How long a rank waits for the others at any one point: 60 s by default.
    pub fn timeout(self, timeout: Duration) -> Options {
        Options { timeout, ..self }
    }

    /// The most chunks that a GEMM is cut into: 8 by default. With 1, nothing overlaps. Only `AllReduce` has more
    /// than one for each rank.
    pub fn chunks(self, chunks: usize) -> Options {
        Options { chunks, ..self }
    }

    /// The multiprocessors that a GEMM leaves to NCCL, which is kept to as many blocks: a power of two up to 64,
    /// and 16 by default.
    pub fn spared_multiprocessors(self, spared: usize) -> Options {
        Options { spared, ..self }
    }

    /// What partial sums travel as: `f32` by default, or `bf16`, which halves the traffic and rounds each.
    /// Those of `f64` and of `i32` travel as they are.
    pub fn partial_sums(self, partial_sums: DType) -> Options {
        Options { partial_sums, ..self }
    }

    /// Makes even a single rank take every step of a form, so that a test can launch them all from one thread.
    #[doc(hidden)]
    pub fn without_shortcut(self) -> Options {
        Options { is_plain_alone: false, ..self }
    }

    pub(super) fn check(&self, device: &Device, ring: Ring) -> Result<(), OpError> {
        let broken = match self {
            _ if ring.rank >= ring.size || ring.size > MAX_RANKS => {
                format!(
                    "there are 1 to {MAX_RANKS} ranks, numbered from 0, so none is {} of {}",
                    ring.rank, ring.size
                )
            }
            _ if device.has_per_thread_stream() => {
                "its device needs a stream that is the same on every thread".to_owned()
            }
            Options { chunks: 0, .. } => "there must be at least one chunk".to_owned(),
            Options { spared, .. } if !spared.is_power_of_two() || *spared > MAX_SPARED => {
                format!("the spared multiprocessors must be a power of two up to {MAX_SPARED}, not {spared}")
            }
            Options { partial_sums: DType::F32 | DType::BF16, .. } => return Ok(()),
            Options { partial_sums, .. } => format!("partial sums are f32 or bf16, not {partial_sums}"),
        };
        Err(OpError::misuse("communicator", broken))
    }
}
