//! Lists of lists in two arrays, and a pattern in that form.

use std::ops::{Index, Range};

/// List `i` is the items from `starts[i]` up to `starts[i + 1]`.
#[derive(Debug)]
pub(super) struct Lists<T> {
    pub starts: Vec<u32>,
    pub items: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// Deals items to `count` lists by their keys, and keeps their order.
    pub fn dealt(count: usize, keyed: impl Iterator<Item = (u32, T)> + Clone) -> Lists<T> {
        let mut starts = late_starts(count, keyed.clone().map(|(key, _)| key));
        let mut items = vec![T::default(); starts[count + 1] as usize];
        keyed.for_each(|(key, item)| {
            items[advance(&mut starts[key as usize + 1])] = item;
        });
        starts.pop();
        Lists { starts, items }
    }
}

/// Takes the next place of a list that is being filled.
pub(super) fn advance(next: &mut u32) -> usize {
    *next += 1;
    *next as usize - 1
}

/// The starts of lists with these keys, each one place late. Filling a list moves its start to the next one's.
fn late_starts(count: usize, keys: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut starts = vec![0; count + 2];
    keys.for_each(|key| starts[key as usize + 2] += 1);
    (2..count + 2).for_each(|i| starts[i] += starts[i - 1]);
    starts
}

impl<T> Lists<T> {
    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn range(&self, list: usize) -> Range<usize> {
        self.starts[list] as usize..self.starts[list + 1] as usize
    }

    /// Each item's list and its place among all items.
    pub fn places(&self) -> impl Iterator<Item = (u32, usize)> + Clone {
        (0..self.count()).flat_map(|list| self.range(list).map(move |place| (list as u32, place)))
    }
}

impl<T> Index<usize> for Lists<T> {
    type Output = [T];

    fn index(&self, list: usize) -> &[T] {
        &self.items[self.range(list)]
    }
}

/// A pattern with each position once. Its values are numbered column by column.
#[derive(Debug)]
pub(super) struct Compressed {
    /// The rows of each column, ascending.
    pub columns: Lists<u32>,
    /// The columns of each row, ascending.
    pub rows: Lists<u32>,
    /// For each value, the given entries that it is the sum of.
    pub origins: Lists<u32>,
}

impl Compressed {
    pub fn new([height, width]: [usize; 2], [rows, columns]: [&[u32]; 2]) -> Compressed {
        let positions =
            columns.iter().zip(rows).map(|(&column, &row)| u64::from(column) << 32 | u64::from(row));
        let (columns, origins) = match positions.is_sorted_by(|a, b| a < b) {
            true => as_given(width, rows, columns),
            false => sorted_and_summed(width, rows, columns),
        };
        let rows = transpose(&columns, height, |column, _| column);
        Compressed { columns, rows, origins }
    }

    /// The number and the column of each value of each row.
    pub fn terms(&self) -> Lists<[u32; 2]> {
        transpose(&self.columns, self.rows.count(), |column, value| [value, column])
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.rows.count(), self.columns.count()]
    }
}

/// The rows of each column and the origins of each value, if the entries are in order and none repeats.
fn as_given(width: usize, rows: &[u32], columns: &[u32]) -> (Lists<u32>, Lists<u32>) {
    let count = rows.len() as u32;
    let mut starts = Vec::with_capacity(width + 1);
    let mut start = 0;
    for run in columns.chunk_by(|a, b| a == b) {
        starts.resize(run[0] as usize + 1, start);
        start += run.len() as u32;
    }
    starts.resize(width + 1, count);
    (
        Lists { starts, items: rows.to_vec() },
        Lists { starts: (0..count + 1).collect(), items: (0..count).collect() },
    )
}

/// The same for any entries.
fn sorted_and_summed(width: usize, rows: &[u32], columns: &[u32]) -> (Lists<u32>, Lists<u32>) {
    let row_of = |entry: &u32| rows[*entry as usize];
    let mut given = Lists::dealt(width, columns.iter().copied().zip(0..));
    let mut columns = Lists { starts: Vec::with_capacity(width + 1), items: Vec::with_capacity(rows.len()) };
    let mut origin_starts = Vec::with_capacity(rows.len() + 1);
    for column in 0..width {
        columns.starts.push(columns.items.len() as u32);
        let range = given.range(column);
        given.items[range.clone()].sort_by_key(row_of);
        let mut last_row = None;
        for (row, place) in given[column].iter().map(row_of).zip(range) {
            if last_row.replace(row) != Some(row) {
                columns.items.push(row);
                origin_starts.push(place as u32);
            }
        }
    }
    columns.starts.push(columns.items.len() as u32);
    origin_starts.push(rows.len() as u32);
    (columns, Lists { starts: origin_starts, items: given.items })
}

/// For each row, an `item` made from the column and the number of each of its values.
fn transpose<T: Copy + Default>(
    columns: &Lists<u32>,
    height: usize,
    item: impl Fn(u32, u32) -> T,
) -> Lists<T> {
    let mut starts = late_starts(height, columns.items.iter().copied());
    let mut items = vec![T::default(); columns.items.len()];
    columns.places().for_each(|(column, place)| {
        let next = advance(&mut starts[columns.items[place] as usize + 1]);
        items[next] = item(column, place as u32);
    });
    starts.pop();
    Lists { starts, items }
}
