//! All that depends on the pattern alone.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytemuck::cast_slice;
use kernsmith_codegen::linalg::{Batch, sparse::Factors};
use kernsmith_runtime::memory::check_host_room;

use super::compressed::{Compressed, Lists};
use super::ordering::{Options, Tree};
use super::pattern::Pattern;
use super::schedule::Schedule;
use super::tables::Tables;
use crate::{Device, Result, Tensor};

/// The most that an analysis takes for each row, column and entry before it knows the fronts.
const BYTES_A_COUNT: usize = 100;

/// A pattern, ready to have any values factored on a device. Clones are cheap.
#[derive(Clone)]
pub struct Analysis(pub(super) Arc<Symbolic>);

pub(super) struct Symbolic {
    pub device: Device,
    pub is_adjoint: bool,
    /// Of the factored matrix.
    pub shape: [usize; 2],
    /// The columns as they were asked for. The tree has an order that gives the same R.
    pub order: Vec<u32>,
    pub tables: Tables,
    pub schedule: Schedule,
    column_starts: Vec<u32>,
    pub origins: Lists<u32>,
    /// Each value's number and column, for each row of A.
    terms: Lists<[u32; 2]>,
    uploaded: OnceLock<Vec<Tensor<u8>>>,
}

/// Where the tables are on the device.
#[derive(Clone, Copy, Default)]
pub(super) struct Addresses {
    tree: [u64; 6],
    pub tasks: u64,
    pub origins: [u64; 3],
    pub terms: [u64; 2],
}

impl Addresses {
    pub fn factors(&self, arrays: [Batch; 6]) -> Factors {
        Factors { tree: self.tree, arrays }
    }
}

impl Analysis {
    /// Orders the columns and lays out the work, on the CPU. It puts nothing on the device yet.
    pub fn new(device: &Device, pattern: &Pattern, options: &Options) -> Result<Analysis> {
        Analysis::oriented(device, pattern, options, pattern.shape[0] < pattern.shape[1])
    }

    pub(super) fn oriented(
        device: &Device,
        pattern: &Pattern,
        options: &Options,
        is_adjoint: bool,
    ) -> Result<Analysis> {
        let (mut shape, mut coordinates) = (pattern.shape, pattern.coordinates.each_ref().map(Vec::as_slice));
        if is_adjoint {
            shape.reverse();
            coordinates.reverse();
        }
        check_host_room((shape[0] + shape[1] + pattern.entries()) * BYTES_A_COUNT)?;
        let matrix = Compressed::new(shape, coordinates);
        let Tree { order, tables, schedule } = Tree::new(&matrix, options)?;

        let Compressed { columns, rows, row_values, origins } = matrix;
        let terms = match is_adjoint {
            true => terms(&columns, 0..),
            false => terms(&rows, row_values),
        };
        Ok(Analysis(Arc::new(Symbolic {
            device: device.clone(),
            is_adjoint,
            shape,
            order,
            tables,
            schedule,
            column_starts: columns.starts,
            origins,
            terms,
            uploaded: OnceLock::new(),
        })))
    }

    /// Whether the factored matrix is A's adjoint, which it is if A is wide.
    pub fn is_adjoint(&self) -> bool {
        self.0.is_adjoint
    }

    /// The height of the tree of fronts. A pass over it takes one to three launches a level.
    #[doc(hidden)]
    pub fn levels(&self) -> usize {
        self.0.schedule.levels.len()
    }
}

fn terms(lines: &Lists<u32>, values: impl IntoIterator<Item = u32>) -> Lists<[u32; 2]> {
    let items = values.into_iter().zip(&lines.items).map(|(value, &column)| [value, column]).collect();
    Lists { starts: lines.starts.clone(), items }
}

impl Symbolic {
    /// Of A itself.
    pub fn given_shape(&self) -> [usize; 2] {
        let [rows, columns] = self.shape;
        if self.is_adjoint { [columns, rows] } else { [rows, columns] }
    }

    /// In the order of [`Addresses`].
    fn all_tables(&self) -> impl Iterator<Item = &[u8]> {
        let Symbolic { schedule, column_starts, origins, terms, .. } = self;
        let numbers = [&schedule.tasks, column_starts, &origins.starts, &origins.items, &terms.starts];
        let numbers = numbers.map(|table| cast_slice(table));
        self.tables.bytes().into_iter().chain(numbers).chain([cast_slice(&terms.items)])
    }

    pub fn table_bytes(&self) -> usize {
        self.all_tables().map(<[u8]>::len).sum()
    }

    /// The tables on the device, where they go at their first use.
    pub fn upload(&self) -> Result<(&[Tensor<u8>], Addresses)> {
        let tensors = match self.uploaded.get() {
            Some(tensors) => tensors,
            None => {
                let uploads = self.all_tables().map(|table| self.device.upload(table, [table.len()]));
                let tensors = uploads.collect::<Result<_>>()?;
                self.uploaded.get_or_init(|| tensors)
            }
        };
        let addresses: [u64; 12] = std::array::from_fn(|i| tensors[i].view().buffer_address());
        let [tree @ .., tasks, column_starts, origin_starts, origins, row_starts, terms] = addresses;
        let (origins, terms) = ([column_starts, origin_starts, origins], [row_starts, terms]);
        Ok((tensors, Addresses { tree, tasks, origins, terms }))
    }
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Analysis")
            .field("factored", &self.0.shape)
            .field("is_adjoint", &self.is_adjoint())
            .field("fronts", &self.0.tables.fronts.len())
            .field("levels", &self.levels())
            .finish_non_exhaustive()
    }
}
