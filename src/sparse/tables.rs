//! The tree of fronts as the kernels read it. templates/sparse/tree.cuh explains each table.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use kernsmith_codegen::linalg::sparse::STRIP;
use kernsmith_runtime::memory::check_host_room;

use super::compressed::{Compressed, Lists};
use super::elimination::EliminationTree;
use super::fronts::Fronts;
use crate::{Error, Result};

/// Kernels count in `i32`, and a little past the end.
const MAX_LENGTH: usize = 1 << 30;
/// What the tables take for each column of a front, or each row, with some to spare for their copy.
const BYTES_A_LINE: usize = 64;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Span {
    first: u32,
    end: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Front {
    pub pivots: u32,
    pub columns: Span,
    pub sources: Span,
    pub strips: Span,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Strip {
    front: u32,
    pub left: u32,
    height: u32,
    sources: u32,
    links: Span,
    entries: Span,
    work: u64,
    reflectors: u64,
    pub r: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct Source {
    child: i32,
    row: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct Link {
    child: u32,
    from: u32,
    to: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct Entry {
    value: u32,
    source: u32,
    column: u32,
}

#[derive(Debug, Default)]
pub(super) struct Tables {
    pub fronts: Vec<Front>,
    pub strips: Vec<Strip>,
    pub columns: Vec<u32>,
    pub sources: Vec<Source>,
    links: Vec<Link>,
    entries: Vec<Entry>,
    /// The values that one item needs in each of its arrays.
    pub work: usize,
    pub reflectors: usize,
    pub r: usize,
}

impl Span {
    fn new(first: usize, length: usize) -> Span {
        Span { first: first as u32, end: (first + length) as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.first as usize..self.end as usize
    }
}

impl Front {
    /// The rows and columns of a strip's part of R.
    pub fn r_shape(&self, left: usize) -> [usize; 2] {
        [(self.pivots as usize).min(left + STRIP), STRIP.min(self.columns.range().len() - left)]
    }
}

impl Tables {
    pub fn new(matrix: &Compressed, tree: &EliminationTree, fronts: &Fronts) -> Result<Tables> {
        let lines = fronts.outlines.iter().map(|outline| outline.width.max(outline.rows)).sum::<usize>();
        if lines > MAX_LENGTH {
            let reason = format!("the fronts have {lines} rows or columns in all, and the limit is 2^30");
            return Err(Error::unsupported(reason));
        }
        check_host_room(lines * BYTES_A_LINE)?;

        let mut writer =
            Writer { matrix, fronts, tables: Tables::default(), places: vec![0; tree.columns.len()] };
        (0..fronts.outlines.len()).for_each(|number| writer.add_front(number));
        let mut tables = writer.tables;
        tables.columns.iter_mut().for_each(|node| *node = tree.columns[*node as usize]);
        tables.place_work(fronts);
        Ok(tables)
    }

    /// The bytes of each table, in the order of `Tree`.
    pub fn bytes(&self) -> [&[u8]; 6] {
        use bytemuck::cast_slice as bytes;
        [
            bytes(&self.fronts),
            bytes(&self.strips),
            bytes(&self.columns),
            bytes(&self.sources),
            bytes(&self.links),
            bytes(&self.entries),
        ]
    }

    /// A level needs only its own fronts and their children, so levels take the two ends of the work in turn.
    fn place_work(&mut self, fronts: &Fronts) {
        let depth = |strip: &Strip| fronts.outlines[strip.front as usize].depth;
        let size = |strip: &Strip| {
            strip.height as usize * self.fronts[strip.front as usize].r_shape(strip.left as usize)[1]
        };
        let levels = self.strips.chunk_by(|a, b| depth(a) == depth(b));
        let sizes: Vec<usize> = levels.map(|level| level.iter().map(size).sum()).collect();
        self.work =
            sizes.iter().zip([0].iter().chain(&sizes)).map(|(own, below)| own + below).max().unwrap_or(0);
        for (number, level) in self.strips.chunk_by_mut(|a, b| depth(a) == depth(b)).enumerate() {
            let mut next = if number % 2 == 0 { 0 } else { self.work - sizes[number] };
            for strip in level {
                strip.work = next as u64;
                next += size(strip);
            }
        }
    }
}

/// Adds fronts to the tables, children first. Until it is done, columns go by their nodes' numbers.
struct Writer<'a> {
    matrix: &'a Compressed,
    fronts: &'a Fronts,
    tables: Tables,
    /// Where each node was last put in the table of columns.
    places: Vec<u32>,
}

impl Writer<'_> {
    fn add_front(&mut self, number: usize) {
        let columns = self.add_columns(number);
        let local = |node: u32| self.places[node as usize] - columns.first;
        let (Writer { matrix, fronts, tables, .. }, width) = (&*self, columns.range().len());

        let links = fronts.children[number].iter().flat_map(|&child| {
            let Front { pivots, columns, .. } = tables.fronts[child as usize];
            let border = tables.columns[columns.range()].iter().zip(0..).skip(pivots as usize);
            border.map(move |(&node, from)| Link { child, from, to: local(node) })
        });
        let passed_up = links.clone().filter_map(|Link { child, from, to }| {
            let outline = &fronts.outlines[child as usize];
            let row = from - outline.pivots as u32;
            (row < outline.rows as u32).then_some((to, Source { child: child as i32, row }))
        });
        let own = fronts.rows[number]
            .iter()
            .filter_map(|&row| Some((local(fronts.leaders[row as usize]?), Source { child: -1, row })));
        let sources = Lists::dealt(width, own.chain(passed_up));
        let links = Lists::dealt(width, links.map(|link| (link.to, link)));

        let numbered = sources.items.iter().zip(tables.sources.len() as u32..);
        let entries =
            numbered.filter(|(source, _)| source.child < 0).flat_map(|(&Source { row, .. }, source)| {
                matrix.rows.range(row as usize).map(move |k| {
                    let column = local(fronts.nodes[matrix.rows.items[k] as usize]);
                    Entry { value: matrix.row_values[k], source, column }
                })
            });
        let entries = Lists::dealt(width, entries.map(|entry| (entry.column, entry)));
        self.tables.push(fronts.outlines[number].pivots, columns, sources, links, entries);
    }

    /// The pivots, and then every other column that a row or a child has, each in the tree's order.
    fn add_columns(&mut self, number: usize) -> Span {
        let Writer { matrix, fronts, tables: Tables { columns, fronts: written, .. }, places } = self;
        let first = columns.len();
        let mut add = |columns: &mut Vec<u32>, node: u32| {
            let place = places[node as usize] as usize;
            if place < first || columns.get(place) != Some(&node) {
                places[node as usize] = columns.len() as u32;
                columns.push(node);
            }
        };
        fronts.pivots[number].iter().for_each(|&node| add(columns, node));
        for &child in &fronts.children[number] {
            let child = written[child as usize];
            for place in child.columns.range().skip(child.pivots as usize) {
                let node = columns[place];
                add(columns, node);
            }
        }
        for &row in &fronts.rows[number] {
            matrix.rows[row as usize].iter().for_each(|&column| add(columns, fronts.nodes[column as usize]));
        }
        columns[first..].sort();
        (first..columns.len()).for_each(|place| places[columns[place] as usize] = place as u32);
        Span::new(first, columns.len() - first)
    }
}

impl Tables {
    /// Cuts a front into strips. Each list has a part for each of its columns.
    fn push(
        &mut self,
        pivots: usize,
        columns: Span,
        sources: Lists<Source>,
        links: Lists<Link>,
        entries: Lists<Entry>,
    ) {
        let (width, rows) = (columns.range().len(), sources.items.len());
        let front = Front {
            pivots: pivots as u32,
            columns,
            sources: Span::new(self.sources.len(), rows),
            strips: Span::new(self.strips.len(), width.div_ceil(STRIP)),
        };
        for left in (0..width).step_by(STRIP) {
            let right = width.min(left + STRIP);
            let share = |starts: &[u32], before: usize| {
                Span::new(before + starts[left] as usize, (starts[right] - starts[left]) as usize)
            };
            let height = rows.min((sources.starts[right] as usize).max(left + STRIP));
            self.strips.push(Strip {
                front: self.fronts.len() as u32,
                left: left as u32,
                height: height as u32,
                sources: sources.starts[right],
                links: share(&links.starts, self.links.len()),
                entries: share(&entries.starts, self.entries.len()),
                work: 0,
                reflectors: self.reflectors as u64,
                r: self.r as u64,
            });
            // Each column before it that is no pivot has taken a row.
            let reach = height.saturating_sub(left.saturating_sub(pivots));
            let count = reach.min(right - left);
            self.reflectors += (reach + count) * count;
            self.r += front.r_shape(left).iter().product::<usize>();
        }
        self.fronts.push(front);
        self.sources.extend(sources.items);
        self.links.extend(links.items);
        self.entries.extend(entries.items);
    }
}
