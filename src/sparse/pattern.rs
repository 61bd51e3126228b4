//! Where a sparse matrix's entries are, as a caller gives it.

use std::fmt::Display;
use std::sync::Arc;

use crate::{OpError, Result};

/// Of rows, of columns and of entries. COLAMD's tables of 32-bit integers have a few times as many elements.
const MAX_COUNT: usize = 1 << 28;

/// The positions of a sparse matrix's entries, in the order that their values will be given in.
///
/// Indices count from 0, and are of any integer type. Entries may be in any order, and those at one position are
/// summed. There can be up to 2^28 each of rows, columns and entries.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub(super) shape: [usize; 2],
    /// Each entry's row, and each entry's column.
    pub(super) coordinates: Arc<[Vec<u32>; 2]>,
}

impl Pattern {
    /// Entry `k` is at `rows[k]`, `columns[k]`.
    pub fn triplets<I>(shape: [usize; 2], rows: &[I], columns: &[I]) -> Result<Pattern>
    where
        I: Copy + Display + TryInto<usize>,
    {
        check_counts(shape, rows.len())?;
        check_length("columns", columns.len(), rows.len(), "as many as `rows`")?;
        Ok(Pattern::new(shape, indices("rows", rows, shape[0])?, indices("columns", columns, shape[1])?))
    }

    /// Compressed columns: the entries of column `j` are those from `pointers[j]` up to `pointers[j + 1]`.
    pub fn csc<I>(shape: [usize; 2], pointers: &[I], rows: &[I]) -> Result<Pattern>
    where
        I: Copy + Display + TryInto<usize>,
    {
        check_counts(shape, rows.len())?;
        let columns = expand(pointers, shape[1], rows.len())?;
        Ok(Pattern::new(shape, indices("rows", rows, shape[0])?, columns))
    }

    /// Compressed rows: the entries of row `i` are those from `pointers[i]` up to `pointers[i + 1]`.
    pub fn csr<I>(shape: [usize; 2], pointers: &[I], columns: &[I]) -> Result<Pattern>
    where
        I: Copy + Display + TryInto<usize>,
    {
        check_counts(shape, columns.len())?;
        let rows = expand(pointers, shape[0], columns.len())?;
        Ok(Pattern::new(shape, rows, indices("columns", columns, shape[1])?))
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// How many values a matrix of this pattern is given as.
    pub fn entries(&self) -> usize {
        self.coordinates[0].len()
    }

    fn new(shape: [usize; 2], rows: Vec<u32>, columns: Vec<u32>) -> Pattern {
        Pattern { shape, coordinates: Arc::new([rows, columns]) }
    }

    /// With a diagonal below it, or if it `is_wide` beside it. Those entries come after its own.
    pub(super) fn with_diagonal(&self, is_wide: bool) -> Result<Pattern> {
        let (long, short) = if is_wide { (1, 0) } else { (0, 1) };
        let mut shape = self.shape;
        shape[long] += shape[short];
        check_counts(shape, self.entries() + shape[short])?;
        let mut coordinates = (*self.coordinates).clone();
        coordinates[long].extend(self.shape[long] as u32..shape[long] as u32);
        coordinates[short].extend(0..shape[short] as u32);
        Ok(Pattern { shape, coordinates: Arc::new(coordinates) })
    }
}

fn check_counts([rows, columns]: [usize; 2], entries: usize) -> Result<(), OpError> {
    if rows.max(columns).max(entries) <= MAX_COUNT {
        return Ok(());
    }
    let reason =
        format!("{rows} rows, {columns} columns and {entries} entries are over the limit of 2^28 each");
    Err(OpError::misuse("sparse", reason))
}

pub(super) fn check_length(list: &str, found: usize, expected: usize, why: &str) -> Result<(), OpError> {
    if found == expected {
        return Ok(());
    }
    Err(OpError::bad_operand(
        "sparse",
        list,
        format!("must have {expected} elements, {why}, and has {found}"),
    ))
}

pub(super) fn indices<I>(list: &'static str, given: &[I], end: usize) -> Result<Vec<u32>, OpError>
where
    I: Copy + Display + TryInto<usize>,
{
    let mut checked = Vec::with_capacity(given.len());
    for (position, &index) in given.iter().enumerate() {
        match index.try_into() {
            Ok(index) if index < end => checked.push(index as u32),
            _ => {
                return Err(OpError::bad_index(
                    list,
                    position,
                    index,
                    format!("be at least 0 and under {end}"),
                ));
            }
        }
    }
    Ok(checked)
}

/// Which of `lines` each entry is in.
fn expand<I>(pointers: &[I], lines: usize, entries: usize) -> Result<Vec<u32>, OpError>
where
    I: Copy + Display + TryInto<usize>,
{
    check_length("pointers", pointers.len(), lines + 1, "one more than there are rows or columns to start")?;
    let mut owners = Vec::with_capacity(entries);
    for (position, &pointer) in pointers.iter().enumerate() {
        let least = if position == lines { entries } else { owners.len() };
        let most = if position == 0 { 0 } else { entries };
        let rule = || match position {
            0 if lines == 0 && entries > 0 => format!("be both 0 and the number of entries, {entries}"),
            0 => "be 0".to_owned(),
            _ if position == lines => format!("be the number of entries, {entries}"),
            _ => format!("be from the one before, {least}, to the number of entries, {entries}"),
        };
        match pointer.try_into() {
            Ok(end) if (least..=most).contains(&end) => owners.resize(end, position.saturating_sub(1) as u32),
            _ => return Err(OpError::bad_index("pointers", position, pointer, rule())),
        }
    }
    Ok(owners)
}
