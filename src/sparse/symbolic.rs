//! All that one factored matrix, M, has from its pattern alone.

use std::sync::OnceLock;
use std::thread;

use bytemuck::cast_slice;
use kernsmith_codegen::kernel::Address;
use kernsmith_codegen::linalg::sparse;
use kernsmith_runtime::memory::{check_host_room, uninitialized};

use super::background;
use super::compressed::{Compressed, Lists};
use super::ordering::{Options, Tree};
use super::pattern::Pattern;
use crate::{DType, Device, Result, Tensor};

/// The most that an analysis takes for each row, column and entry before it knows the fronts.
const BYTES_A_COUNT: usize = 100;
/// A row with up to this many entries is never dense.
const LEAST_DENSE: usize = 1000;
/// Nor is one with up to this many times the square root of the number of columns, as in COLAMD.
const DENSE_ROOTS: usize = 10;
/// How many operations of a dense factorisation on the device take as long as one of the update on the host.
const DEVICE_GAIN: f64 = 4096.0;

/// Each table starts on a cache line.
const TABLE_ALIGNMENT: usize = 128;

/// Whether M's dense rows are in its fronts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DenseRows {
    SetAside,
    Factored,
}

pub(super) struct Symbolic {
    pub device: Device,
    /// Whether M is the adjoint of the matrix that the pattern is of.
    pub is_adjoint: bool,
    pub shape: [usize; 2],
    /// The row of each entry. Entries are numbered column by column.
    pub columns: Lists<u32>,
    /// The number and the column of each entry of each row.
    pub rows: Lists<[u32; 2]>,
    /// For each entry, the given ones that it is the sum of.
    pub origins: Lists<u32>,
    /// The rows that are in no front, as each would make R dense.
    pub dense_rows: Vec<usize>,
    pub tree: Tree,
    uploaded: OnceLock<Uploaded>,
}

/// The tables on the device. They lie in one allocation, as a shader has few bindings.
pub(super) struct Uploaded {
    pub tensor: Tensor<u8>,
    pub placed: Placed,
}

/// Where the tables lie.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub tree: sparse::Tree,
    pub pattern: sparse::Pattern,
    pub tasks: u64,
    /// Of them all.
    pub bytes: usize,
}

impl Symbolic {
    pub fn new(
        device: &Device,
        pattern: &Pattern,
        options: &Options,
        is_adjoint: bool,
        dense_rows: DenseRows,
    ) -> Result<Symbolic> {
        let mut shape = pattern.shape;
        let mut coordinates = pattern.coordinates.each_ref().map(Vec::as_slice);
        if is_adjoint {
            shape.reverse();
            coordinates.reverse();
        }
        check_host_room((shape[0] + shape[1] + pattern.entries()) * BYTES_A_COUNT)?;
        let matrix = Compressed::new(shape, coordinates);
        let dense_rows = if dense_rows == DenseRows::SetAside { find_dense_rows(&matrix) } else { vec![] };
        let (tree, rows) = thread::scope(|scope| {
            let terms = background::start(scope, pattern.entries() as u32, || matrix.terms());
            (tree_without(&matrix, &dense_rows, options), terms())
        });
        let tree = tree?;
        let Compressed { columns, origins, .. } = matrix;
        let device = device.clone();
        Ok(Symbolic {
            device,
            is_adjoint,
            shape,
            columns,
            rows,
            origins,
            dense_rows,
            tree,
            uploaded: OnceLock::new(),
        })
    }

    /// The tree's, the pattern's, and the tasks.
    fn tables(&self) -> impl Iterator<Item = &[u8]> {
        let Symbolic { columns, rows, origins, tree, .. } = self;
        let others = [
            cast_slice(&columns.starts),
            cast_slice(&columns.items),
            cast_slice(&rows.starts),
            cast_slice(&rows.items),
            cast_slice(&origins.starts),
            cast_slice(&origins.items),
            cast_slice(&tree.schedule.tasks),
        ];
        tree.tables.bytes().into_iter().chain(others)
    }

    pub fn table_bytes(&self) -> usize {
        self.tables().map(|table| table.len().next_multiple_of(TABLE_ALIGNMENT)).sum()
    }

    /// Each table with its offset.
    fn laid_out(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.tables().scan(0, |end, table| {
            let start = std::mem::replace(end, *end + table.len().next_multiple_of(TABLE_ALIGNMENT));
            Some((start, table))
        })
    }

    /// The tables go to the device at their first use.
    pub fn uploaded(&self) -> Result<&Uploaded> {
        if let Some(uploaded) = self.uploaded.get() {
            return Ok(uploaded);
        }
        self.device.refuse_in_capture("upload")?;
        // SAFETY: no kernel uses what lies between the tables.
        let mut tensor = unsafe { uninitialized(&self.device, DType::U8, &[self.table_bytes()])? };
        self.laid_out().try_for_each(|(offset, table)| tensor.write_bytes(offset, table))?;
        let [rows, _] = self.shape;
        let fullest_row = (0..rows).map(|row| self.rows.range(row).len()).max().unwrap_or(0);
        let placed = self.placed(tensor.view().buffer_address(), fullest_row as i64);
        Ok(self.uploaded.get_or_init(|| Uploaded { tensor, placed }))
    }

    /// For the tables in a tensor at this address.
    pub fn placed(&self, address: u64, fullest_row: i64) -> Placed {
        let mut addresses = self.laid_out().map(|(offset, _)| Address(address + offset as u64));
        let mut next = || addresses.next().unwrap_or_default();
        let tree = sparse::Tree {
            fronts: next(),
            strips: next(),
            columns: next(),
            sources: next(),
            links: next(),
            entries: next(),
        };
        let pattern = sparse::Pattern {
            column_starts: next(),
            entry_rows: next(),
            row_starts: next(),
            terms: next(),
            origin_starts: next(),
            origins: next(),
            rows: self.shape[0] as i32,
            is_adjoint: self.is_adjoint.into(),
            fullest_row,
        };
        let Address(tasks) = next();
        Placed { tree, pattern, tasks, bytes: self.table_bytes() }
    }
}

/// The dense rows, if they are so few that bringing them back costs less than factoring them would.
fn find_dense_rows(matrix: &Compressed) -> Vec<usize> {
    let [rows, columns] = matrix.shape();
    let length = |row: usize| matrix.rows[row].len();
    let most_sparse = LEAST_DENSE.max(DENSE_ROOTS * columns.isqrt());
    let dense: Vec<usize> = (0..rows).filter(|&row| length(row) > most_sparse).collect();

    let longest = dense.iter().map(|&row| length(row)).max().unwrap_or(0);
    let factoring = (longest as f64).powi(3);
    let updating = DEVICE_GAIN * rows as f64 * (dense.len() as f64).powi(2);
    if updating <= factoring { dense } else { vec![] }
}

/// The tree of the pattern with some ascending `rows` empty.
fn tree_without(matrix: &Compressed, rows: &[usize], options: &Options) -> Result<Tree> {
    if rows.is_empty() {
        return Tree::new(matrix, options);
    }
    let mut kept = [vec![], vec![]];
    let mut numbers = vec![];
    for (column, number) in matrix.columns.places() {
        let row = matrix.columns.items[number];
        if rows.binary_search(&(row as usize)).is_err() {
            kept[0].push(row);
            kept[1].push(column);
            numbers.push(number as u32);
        }
    }
    let sparse = Compressed::new(matrix.shape(), kept.each_ref().map(Vec::as_slice));
    let mut tree = Tree::new(&sparse, options)?;
    tree.tables.renumber_values(&numbers);
    Ok(tree)
}
