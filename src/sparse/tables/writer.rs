//! Fills the tables a column at a time, in the tree's order, so that all of a front's lists come out sorted.
//!
//! A column is in every front on the way from where one of its rows starts up to the front that it is a pivot of.

use std::thread::{self, Scope};

use bytemuck::Zeroable;
use kernsmith_codegen::linalg::sparse::STRIP;

use super::{Entry, Front, Link, Source, Span, Tables};
use crate::sparse::background::start;
use crate::sparse::compressed::{Compressed, advance};
use crate::sparse::elimination::NONE;
use crate::sparse::fronts::Fronts;

/// All but where each strip's values go.
pub(super) fn write(matrix: &Compressed, fronts: &Fronts) -> Tables {
    let mut writer = thread::scope(|scope| Writer::new(fronts, scope));
    for (&column, &front) in fronts.columns.iter().zip(&fronts.column_fronts) {
        let first_value = matrix.columns.starts[column as usize];
        writer.add_column(column, front, &matrix.columns[column as usize], first_value);
    }
    writer.finish()
}

fn start_zeros<'scope, T: Clone + Send + Zeroable + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    items: u32,
) -> impl FnOnce() -> Vec<T> + 'scope {
    start(scope, items, move || vec![T::zeroed(); items as usize])
}

struct Writer {
    tables: Tables,
    cursors: Vec<Cursor>,
    rows: Vec<Row>,
}

/// How far a front has been written.
#[derive(Clone, Copy)]
struct Cursor {
    parent: u32,
    /// Its columns so far, and the last of them.
    width: u32,
    last_column: u32,
    /// Its next place in each table.
    source: u32,
    link: u32,
    entry: u32,
    /// The most rows that it can have.
    rows: u32,
}

/// Where a row of the matrix starts.
struct Row {
    front: u32,
    /// [`NONE`] until its first column comes.
    source: u32,
}

impl Writer {
    fn new<'scope>(fronts: &Fronts, scope: &'scope Scope<'scope, '_>) -> Writer {
        let count = fronts.outlines.len();
        let mut link_counts = vec![0; count];
        for child in fronts.outlines.iter().filter(|outline| outline.parent != NONE) {
            link_counts[child.parent as usize] += child.border();
        }

        let mut written = Vec::with_capacity(count);
        let mut cursors = Vec::with_capacity(count);
        let [mut columns, mut sources, mut strips, mut links, mut entries] = [Span::zeroed(); 5];
        for (outline, link_count) in fronts.outlines.iter().zip(link_counts) {
            columns = columns.following(outline.width);
            sources = sources.following(outline.rows);
            strips = strips.following(outline.width.div_ceil(STRIP as u32));
            links = links.following(link_count);
            entries = entries.following(outline.entries);
            written.push(Front { pivots: outline.pivots, columns, sources, strips });
            cursors.push(Cursor {
                parent: outline.parent,
                width: 0,
                last_column: NONE,
                source: sources.first,
                link: links.first,
                entry: entries.first,
                rows: outline.rows,
            });
        }
        let sources = start_zeros(scope, sources.end);
        let links = start_zeros(scope, links.end);
        let entries = start_zeros(scope, entries.end);
        let rows = fronts.row_fronts.iter().map(|&front| Row { front, source: NONE }).collect();
        let tables = Tables {
            fronts: written,
            strips: vec![Zeroable::zeroed(); strips.end as usize],
            columns: vec![0; columns.end as usize],
            sources: sources(),
            links: links(),
            entries: entries(),
            ..Tables::default()
        };
        Writer { tables, cursors, rows }
    }

    /// Adds a column, which is a pivot of `home`, with the rows of its values.
    fn add_column(&mut self, column: u32, home: u32, rows: &[u32], first_value: u32) {
        self.append(home, column);
        for (&row, value) in rows.iter().zip(first_value..) {
            let front = self.rows[row as usize].front;
            if self.cursors[front as usize].last_column != column {
                self.append_upwards(front, column);
            }
            self.add_entry(row, value);
        }
    }

    /// Adds a column to a front, and to its ancestors up to the first that has it.
    fn append_upwards(&mut self, mut child: u32, column: u32) {
        self.append(child, column);
        loop {
            let parent = self.cursors[child as usize].parent;
            if self.cursors[parent as usize].last_column == column {
                return self.link(child, parent);
            }
            self.append(parent, column);
            self.link(child, parent);
            child = parent;
        }
    }

    /// Gives a front its next column, which may start a strip.
    #[inline]
    fn append(&mut self, number: u32, column: u32) {
        let front = &self.tables.fronts[number as usize];
        let cursor = &mut self.cursors[number as usize];
        if (cursor.width as usize).is_multiple_of(STRIP) {
            let strip = &mut self.tables.strips[front.strips.first as usize + cursor.width as usize / STRIP];
            strip.front = number;
            strip.left = cursor.width;
            strip.sources = cursor.source;
            strip.links.first = cursor.link;
            strip.entries.first = cursor.entry;
        }
        cursor.last_column = column;
        self.tables.columns[front.columns.first as usize + advance(&mut cursor.width)] = column;
    }

    /// Ties a child's last column to its parent's. The row that the child passes up from there is a source.
    #[inline]
    fn link(&mut self, child: u32, parent: u32) {
        let Cursor { width, rows, .. } = self.cursors[child as usize];
        let from = width - 1;
        let row = from - self.tables.fronts[child as usize].pivots;
        let cursor = &mut self.cursors[parent as usize];
        let link = Link { child, from, to: cursor.width - 1 };
        self.tables.links[advance(&mut cursor.link)] = link;
        if row < rows {
            self.tables.sources[advance(&mut cursor.source)] = Source { child: child as i32, row };
        }
    }

    /// Puts a value in the last column of its row's front. The row's first value makes it a source.
    fn add_entry(&mut self, row: u32, value: u32) {
        let Row { front, source } = &mut self.rows[row as usize];
        let cursor = &mut self.cursors[*front as usize];
        if *source == NONE {
            *source = cursor.source;
            self.tables.sources[advance(&mut cursor.source)] = Source { child: -1, row };
        }
        let entry = Entry { value, source: *source, column: cursor.width - 1 };
        self.tables.entries[advance(&mut cursor.entry)] = entry;
    }

    /// Ends each strip's lists where the next strip's start, or where its front's end.
    fn finish(mut self) -> Tables {
        for (front, cursor) in self.tables.fronts.iter().zip(&self.cursors) {
            let mut ends = *cursor;
            for strip in self.tables.strips[front.strips.range()].iter_mut().rev() {
                let first_source = strip.sources;
                strip.sources = ends.source - front.sources.first;
                strip.links.end = ends.link;
                strip.entries.end = ends.entry;
                ends = Cursor {
                    source: first_source,
                    link: strip.links.first,
                    entry: strip.entries.first,
                    ..ends
                };
            }
        }
        self.tables
    }
}
