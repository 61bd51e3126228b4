//! Column approximate minimum degree, by Davis, Gilbert, Larimore and Ng (ACM TOMS 30, 2004).
//!
//! Eliminating a column replaces its rows by their union, the *pivot row*. A column's *score* bounds the length of
//! the pivot row that it would make, and the column with the least goes next. Columns that come to have the same
//! rows merge into a *supercolumn*, whose *thickness* is their number.
//!
//! The order is the same as by faer's COLAMD. This one is faster, as its inner loops have no branches to mispredict,
//! and it keeps the lengths of R's rows, which would otherwise be counted afresh.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::dense_limit;
use crate::sparse::compressed::Compressed;
use crate::sparse::elimination::EliminationTree;

/// The stamp of a column that is eliminated or merged into another. It is later than any step.
const GONE: u32 = u32::MAX;
/// 2^32 over the golden ratio, which spreads numbers that are close.
const HASH_FACTOR: u32 = 0x9E37_79B9;
/// So few slots are taken that a search nearly always ends at the first.
const SLOTS_A_COLUMN: usize = 4;
const EMPTY_SLOT: u32 = u32::MAX;

pub(super) fn tree(matrix: &Compressed) -> EliminationTree {
    let (mut elimination, left_out) = Elimination::new(matrix);
    while elimination.remaining > left_out.len() as u32 {
        elimination.step();
    }
    let Elimination { mut order, mut counts, is_exact, .. } = elimination;
    order.extend(left_out);
    // If nothing was dense, only empty columns were left out.
    counts.resize(order.len(), 1);
    EliminationTree::counted(matrix, &order, is_exact.then_some(counts))
}

/// A part of an array of lists.
#[derive(Clone, Copy, Default)]
struct Part {
    start: u32,
    length: u32,
}

impl Part {
    fn new(range: Range<usize>) -> Part {
        Part { start: range.start as u32, length: range.len() as u32 }
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
    }
}

#[derive(Clone, Copy, Default)]
struct Column {
    rows: Part,
    thickness: u32,
    /// The degrees of its rows outside the last pivot row that it was in, summed.
    outside: u32,
}

#[derive(Clone, Copy, Default)]
struct Row {
    /// The thickness of its columns, summed.
    degree: i32,
    /// How much of that was outside the pivot row of step `stamp`. With none, the pivot row has absorbed it.
    outside: i32,
    stamp: u32,
}

struct Elimination {
    columns: Vec<Column>,
    /// The rows of each column. An absorbed row leaves all of its columns in one step.
    column_items: Vec<u32>,
    /// The last step at which each column was in the pivot row, or [`GONE`].
    column_stamps: Vec<u32>,
    /// The members of each supercolumn, in a ring.
    next_members: Vec<u32>,
    rows: Vec<Row>,
    row_parts: Vec<Part>,
    /// The columns of each row, among which some are gone. Pivot rows go at the end, up to its capacity.
    row_items: Vec<u32>,
    /// Room for any pivot row, and how much of it this one takes.
    pivot_row: Vec<u32>,
    pivot_length: usize,
    /// A hash table of the pivot row's columns, by their rows.
    slots: Vec<u32>,
    queue: Queue,
    step: u32,
    order: Vec<u32>,
    /// How many columns are not in `order`.
    remaining: u32,
    /// The length of each row of R so far.
    counts: Vec<u32>,
    /// Whether those are right, which they are unless a dense row or column is being ignored.
    is_exact: bool,
}

impl Elimination {
    /// Also gives the columns that go last: those with only dense rows, the dense ones, and the empty ones.
    fn new(matrix: &Compressed) -> (Elimination, Vec<u32>) {
        let [height, width] = matrix.shape();
        let row_parts: Vec<Part> = (0..height).map(|row| Part::new(matrix.rows.range(row))).collect();
        let whole = |part: &Part| Row { degree: part.length as i32, ..Row::default() };
        let mut rows: Vec<Row> = row_parts.iter().map(whole).collect();

        let longest_column = dense_limit(height.min(width));
        let is_dense = |column: usize| matrix.columns[column].len() > longest_column;
        for column in (0..width).filter(|&column| is_dense(column)) {
            matrix.columns[column].iter().for_each(|&row| rows[row as usize].degree -= 1);
        }
        let longest_row = dense_limit(width) as i32;
        for row in rows.iter_mut().filter(|row| row.degree <= longest_row) {
            row.outside = row.degree;
        }

        let is_exact = rows.iter().zip(&row_parts).all(|(row, part)| row.outside as u32 == part.length);

        let mut columns = vec![Column::default(); width];
        let mut column_items = matrix.columns.items.clone();
        let mut column_stamps = vec![0; width];
        let mut queue = Queue::new(width);
        let mut left_out = vec![];
        // Backwards, so that the first column wins a tie.
        for number in (0..width).rev() {
            let column = &mut columns[number];
            *column = Column { rows: Part::new(matrix.columns.range(number)), thickness: 1, outside: 0 };
            column.prune(&mut column_items, &rows);
            if column.rows.length == 0 || is_dense(number) {
                column_stamps[number] = GONE;
                left_out.push(number as u32);
            } else {
                queue.push(number as u32, (column.outside - column.rows.length).min(width as u32));
            }
        }
        left_out.sort_by_key(|&column| {
            (matrix.columns[column as usize].is_empty(), is_dense(column as usize), column)
        });

        // The live rows never have more columns than at first, so compacting frees over half of this.
        let mut row_items = Vec::with_capacity(2 * matrix.rows.items.len() + height);
        row_items.extend(&matrix.rows.items);
        let elimination = Elimination {
            columns,
            column_items,
            column_stamps,
            next_members: (0..width as u32).collect(),
            rows,
            row_parts,
            row_items,
            pivot_row: vec![0; width],
            pivot_length: 0,
            slots: vec![],
            queue,
            step: 0,
            order: Vec::with_capacity(width),
            remaining: width as u32,
            counts: Vec::with_capacity(width),
            is_exact,
        };
        (elimination, left_out)
    }

    fn step(&mut self) {
        self.step += 1;
        let pivot = self.queue.pop();
        let rows = self.columns[pivot as usize].rows;
        // The pivot row takes the number of a row that it replaces.
        let new_row = self.column_items[rows.start as usize];
        self.eliminate(pivot);
        self.unite(rows);
        self.subtract_pivot_row();
        let degree = self.update_columns(new_row);
        self.store_pivot_row(new_row, degree);
        let eliminated = (self.order.len() - self.counts.len()) as u32;
        self.counts.extend((degree + 1..degree + 1 + eliminated).rev());
    }

    /// Puts a supercolumn in the order: the members that it absorbed, ascending, and then itself.
    fn eliminate(&mut self, column: u32) {
        let first = self.order.len();
        let mut member = self.next_members[column as usize];
        while member != column {
            self.order.push(member);
            member = self.next_members[member as usize];
        }
        self.order[first..].sort_unstable();
        self.order.push(column);
        self.remaining -= self.columns[column as usize].thickness;
        self.column_stamps[column as usize] = GONE;
    }

    /// Makes the pivot row of these rows, which it absorbs.
    fn unite(&mut self, rows: Part) {
        let step = self.step;
        let stamps = &mut self.column_stamps[..];
        let pivot_row = &mut self.pivot_row[..];
        let mut length = 0;
        for &row in &self.column_items[rows.range()] {
            for &column in &self.row_items[self.row_parts[row as usize].range()] {
                let stamp = stamps[column as usize];
                stamps[column as usize] = stamp.max(step);
                pivot_row[length] = column;
                length += usize::from(stamp < step);
            }
            self.rows[row as usize] = Row::default();
        }
        self.pivot_length = length;
    }

    /// Finds how much is outside the pivot row of each row that meets it.
    fn subtract_pivot_row(&mut self) {
        let step = self.step;
        let rows = &mut self.rows[..];
        for &number in &self.pivot_row[..self.pivot_length] {
            self.queue.remove(number);
            let column = &self.columns[number as usize];
            let thickness = column.thickness as i32;
            for &row in &self.column_items[column.rows.range()] {
                let row = &mut rows[row as usize];
                let outside = select_unpredictable(row.stamp == step, row.outside, row.degree);
                row.outside = outside - thickness;
                row.stamp = step;
            }
        }
    }

    /// Gives the pivot row's columns that row in place of those it absorbed, and returns its degree.
    fn update_columns(&mut self, new_row: u32) -> u32 {
        self.slots.clear();
        self.slots.resize((SLOTS_A_COLUMN * self.pivot_length).next_power_of_two(), EMPTY_SLOT);
        let mut degree = 0;
        for place in 0..self.pivot_length {
            let number = self.pivot_row[place];
            let column = &mut self.columns[number as usize];
            let hash = column.prune(&mut self.column_items, &self.rows);
            if column.rows.length == 0 {
                // With no other row, it makes no fill.
                self.eliminate(number);
                continue;
            }
            degree += column.thickness;
            // It has lost at least one of the pivot's rows, so there is room.
            self.column_items[column.rows.range().end] = new_row;
            column.rows.length += 1;
            self.absorb_twin(number, hash);
        }
        degree
    }

    /// Enters a column in the hash table. If one there has the same rows, this one takes its members and its slot.
    fn absorb_twin(&mut self, number: u32, hash: u32) {
        // The high bits of a product are the well mixed ones.
        let mut slot = ((u64::from(hash) * self.slots.len() as u64) >> u32::BITS) as usize;
        while self.slots[slot] != EMPTY_SLOT {
            let twin = self.slots[slot] as usize;
            let column = &self.columns[number as usize];
            let other = &self.columns[twin];
            let rows = |column: &Column| &self.column_items[column.rows.range()];
            if other.outside == column.outside && rows(other).iter().eq(rows(column)) {
                self.columns[number as usize].thickness += other.thickness;
                self.next_members.swap(number as usize, twin);
                self.column_stamps[twin] = GONE;
                break;
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        self.slots[slot] = number;
    }

    /// Keeps what is left of the pivot row, and gives those columns their new scores.
    fn store_pivot_row(&mut self, new_row: u32, degree: u32) {
        let mut length = 0;
        for place in 0..self.pivot_length {
            let column = self.pivot_row[place];
            let is_left = self.column_stamps[column as usize] != GONE;
            self.pivot_row[length] = column;
            length += usize::from(is_left);
        }
        for &number in &self.pivot_row[..length] {
            let column = &self.columns[number as usize];
            self.queue.push(number, (column.outside + degree).min(self.remaining) - column.thickness);
        }

        if self.row_items.len() + length > self.row_items.capacity() {
            self.compact_rows();
        }
        let start = self.row_items.len();
        self.row_items.extend(&self.pivot_row[..length]);
        self.row_parts[new_row as usize] = Part::new(start..self.row_items.len());
        self.rows[new_row as usize] = Row { degree: degree as i32, outside: degree as i32, stamp: self.step };
    }

    /// Frees the room of the rows that have been absorbed.
    fn compact_rows(&mut self) {
        let mut kept = vec![];
        for (part, _) in self.row_parts.iter_mut().zip(&self.rows).filter(|(_, row)| row.outside > 0) {
            let start = kept.len();
            kept.extend_from_slice(&self.row_items[part.range()]);
            *part = Part::new(start..kept.len());
        }
        self.row_items.clear();
        self.row_items.extend(kept);
    }
}

impl Column {
    /// Drops the rows that have nothing outside the pivot row, sums what the others have, and returns a hash of them.
    #[inline]
    fn prune(&mut self, items: &mut [u32], rows: &[Row]) -> u32 {
        /// Over any score, and small enough to add a degree to.
        const MOST_OUTSIDE: u64 = 1 << 30;
        let items = &mut items[self.rows.range()];
        let mut length = 0;
        let mut sum = 0;
        let mut hash = 0u32;
        for place in 0..items.len() {
            let row = items[place];
            let outside = rows[row as usize].outside;
            items[length] = row;
            length += usize::from(outside > 0);
            sum += outside.max(0) as u64;
            hash = hash.wrapping_add(row.wrapping_mul(outside.max(0) as u32));
        }
        self.rows.length = length as u32;
        self.outside = sum.min(MOST_OUTSIDE) as u32;
        hash.wrapping_mul(HASH_FACTOR)
    }
}

/// Columns by their scores. Of those with the least, the last one in is the first out.
struct Queue {
    /// A ring for each score. The columns' links come first, and then a head for each ring.
    links: Vec<Link>,
    first_head: u32,
    /// No ring before this head's has a column.
    least_head: u32,
}

#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

impl Queue {
    /// For scores up to and with the number of columns.
    fn new(columns: usize) -> Queue {
        let first_head = columns as u32;
        let links = (0..2 * first_head + 1).map(|own| Link { previous: own, next: own }).collect();
        Queue { links, first_head, least_head: first_head }
    }

    fn push(&mut self, column: u32, score: u32) {
        let head = self.first_head + score;
        let next = std::mem::replace(&mut self.links[head as usize].next, column);
        self.links[next as usize].previous = column;
        self.links[column as usize] = Link { previous: head, next };
        self.least_head = self.least_head.min(head);
    }

    fn remove(&mut self, column: u32) {
        let Link { previous, next } = self.links[column as usize];
        self.links[previous as usize].next = next;
        self.links[next as usize].previous = previous;
    }

    /// There must be a column.
    fn pop(&mut self) -> u32 {
        while self.links[self.least_head as usize].next == self.least_head {
            self.least_head += 1;
        }
        let column = self.links[self.least_head as usize].next;
        self.remove(column);
        column
    }
}
