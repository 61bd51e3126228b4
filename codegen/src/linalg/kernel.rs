//! One launch: a struct of `templates/linalg/`, whose type decides the kernel and whose members are its parameters.

use std::fmt;
use std::hash::{Hash, Hasher};

use arrayvec::ArrayVec;
use serde_json::json;

use super::Batch;
use crate::dtype::DType;
use crate::kernel::{Geometry, IndexCheck, Launchable, Parameters, Source, Spec, render};
use crate::op::OpError;

pub(super) const WARP_SIZE: usize = 32;
/// The threads of a block whose teams are a warp or less.
const SMALL_TEAMS_BLOCK: usize = 128;
/// If they would need more shared memory than this, their block is one warp.
const SMALL_TEAMS_BYTES: usize = 48 << 10;

/// A class template that has a `run`. Its arguments are the dtype, and then these constants.
#[derive(Debug)]
pub(super) struct Template {
    pub entry: &'static str,
    pub header: &'static str,
    pub name: &'static str,
    /// What stands before each constant in a SKU's name.
    pub constants: &'static [&'static str],
}

/// A kernel with its operands.
#[derive(Debug)]
pub struct Kernel {
    template: &'static Template,
    dtype: DType,
    constants: ArrayVec<usize, 5>,
    threads: usize,
    /// How many blocks must fit a multiprocessor's registers.
    resident: usize,
    blocks: usize,
    shared_bytes: usize,
    words: ArrayVec<u64, 120>,
    index_check: Option<&'static IndexCheck>,
}

impl Kernel {
    pub(super) fn new(template: &'static Template, dtype: DType, constants: &[usize]) -> Kernel {
        Kernel {
            template,
            dtype,
            constants: constants.iter().copied().collect(),
            threads: 1,
            resident: 1,
            blocks: 0,
            shared_bytes: 0,
            words: ArrayVec::new(),
            index_check: None,
        }
    }

    /// Says that its last member is an `Alarm`.
    pub(super) fn checking(self, check: &'static IndexCheck) -> Kernel {
        Kernel { index_check: Some(check), ..self }
    }

    /// Runs `count` teams of `size` threads, each with some dynamic shared memory. See `Team` in team.cuh.
    pub(super) fn teams(self, count: usize, size: usize, shared_bytes: usize) -> Kernel {
        let threads = if SMALL_TEAMS_BLOCK / size * shared_bytes > SMALL_TEAMS_BYTES {
            WARP_SIZE
        } else {
            SMALL_TEAMS_BLOCK
        };
        let in_block = if size > WARP_SIZE { 1 } else { threads / size };
        self.blocks(count.div_ceil(in_block), size * in_block, shared_bytes * in_block)
    }

    pub(super) fn blocks(self, blocks: usize, threads: usize, shared_bytes: usize) -> Kernel {
        Kernel { blocks, threads, shared_bytes, ..self }
    }

    /// Keeps the compiler to about this many registers a thread, so that more blocks run at once.
    pub(super) fn registers(self, registers: usize) -> Kernel {
        Kernel { resident: ((64 << 10) / (self.threads * registers)).clamp(1, 1024 / self.threads), ..self }
    }

    /// Adds members that are a `Batch` of matrix.cuh.
    pub(super) fn batches(self, batches: &[Batch]) -> Kernel {
        batches.iter().fold(self, |kernel, batch| {
            let [item, row, column] = batch.strides.map(|stride| stride as u64);
            kernel
                .words([batch.address, row, column])
                .halves(batch.rows as u32, batch.columns as u32)
                .words([item, batch.items as u64])
        })
    }

    pub(super) fn words(mut self, words: impl IntoIterator<Item = u64>) -> Kernel {
        self.words.extend(words);
        self
    }

    pub(super) fn halves(self, first: impl Into<u32>, second: impl Into<u32>) -> Kernel {
        let [low, high] = if cfg!(target_endian = "little") {
            [first.into(), second.into()]
        } else {
            [second.into(), first.into()]
        };
        self.words([u64::from(high) << 32 | u64::from(low)])
    }
}

impl Launchable for Kernel {
    const AWAITS_PREVIOUS: bool = true;

    fn geometry(&self) -> Geometry {
        Geometry {
            shared_bytes: self.shared_bytes,
            ..Geometry::new([self.blocks, 1, 1], [self.threads, 1, 1])
        }
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        parameters.next();
        self.words.iter().for_each(|word| parameters.put(word.to_ne_bytes()));
        self.index_check.into_iter().for_each(|check| parameters.put_alarm(*check));
    }
}

impl Spec for Kernel {
    const FAMILY: &'static str = "linalg";

    fn render(&self) -> Result<Source, OpError> {
        let Template { entry, header, name, .. } = self.template;
        let constants: String = self.constants.iter().map(|constant| format!(", {constant}")).collect();
        let variables = json!({
            "entry": entry,
            "header": header,
            "kernel": format!("{name}<{}{constants}>", self.dtype),
            "threads": self.threads,
            "resident": self.resident,
        });
        Ok(Source::new(
            entry.to_string(),
            render(Self::FAMILY, kernsmith_templates::LINALG, &variables)?,
            vec![],
        ))
    }
}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.template.entry, self.dtype, &self.constants, self.threads, self.resident).hash(state);
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:", self.template.entry.replace('_', "-"), self.dtype)?;
        self.template
            .constants
            .iter()
            .zip(&self.constants)
            .try_for_each(|(label, value)| write!(f, "{label}{value}"))
    }
}
