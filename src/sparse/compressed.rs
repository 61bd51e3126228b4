//! Lists of lists in two arrays, and a pattern in that form.

use std::ops::{Index, Range};

use faer::sparse::SymbolicSparseColMatRef;

/// List `i` is the items from `starts[i]` up to `starts[i + 1]`.
#[derive(Debug)]
pub(super) struct Lists<T> {
    pub starts: Vec<u32>,
    pub items: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// Deals items to `count` lists by their keys, and keeps their order.
    pub fn dealt(count: usize, keyed: impl Iterator<Item = (u32, T)> + Clone) -> Lists<T> {
        // Each start is one place late until its list has been filled.
        let mut starts = vec![0; count + 2];
        keyed.clone().for_each(|(key, _)| starts[key as usize + 2] += 1);
        (2..count + 2).for_each(|i| starts[i] += starts[i - 1]);
        let mut items = vec![T::default(); starts[count + 1] as usize];
        keyed.for_each(|(key, item)| {
            let next = &mut starts[key as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        });
        starts.pop();
        Lists { starts, items }
    }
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
    /// The number of the value at each item of `rows`.
    pub row_values: Vec<u32>,
    /// For each value, the given entries that it is the sum of.
    pub origins: Lists<u32>,
}

impl Compressed {
    pub fn new([height, width]: [usize; 2], [rows, columns]: [&[u32]; 2]) -> Compressed {
        let by_row = Lists::dealt(height, rows.iter().copied().zip(0u32..)).items;
        let sorted = Lists::dealt(width, by_row.iter().map(|&entry| (columns[entry as usize], entry))).items;
        let position = |entry: u32| (columns[entry as usize], rows[entry as usize]);
        let is_first = |&k: &usize| k == 0 || position(sorted[k]) != position(sorted[k - 1]);
        let mut starts: Vec<u32> = (0..sorted.len()).filter(is_first).map(|k| k as u32).collect();
        let columns = Lists::dealt(width, starts.iter().map(|&k| position(sorted[k as usize])));
        starts.push(sorted.len() as u32);

        let keyed = columns.places().map(|(column, value)| (columns.items[value], (column, value as u32)));
        let by_rows = Lists::dealt(height, keyed);
        let (items, row_values) = by_rows.items.into_iter().unzip();
        let rows = Lists { starts: by_rows.starts, items };
        Compressed { columns, rows, row_values, origins: Lists { starts, items: sorted } }
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.rows.count(), self.columns.count()]
    }

    /// The pattern and its transpose.
    pub fn for_faer(&self) -> [SymbolicSparseColMatRef<'_, u32>; 2] {
        [(&self.columns, &self.rows), (&self.rows, &self.columns)].map(|(lines, others)| {
            SymbolicSparseColMatRef::new_checked(
                others.count(),
                lines.count(),
                &lines.starts,
                None,
                &lines.items,
            )
        })
    }
}
