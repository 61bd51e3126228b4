//! The tree of fronts as the kernels read it. templates/sparse/tree.cuh explains each table.

mod writer;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use kernsmith_codegen::linalg::sparse::STRIP;
use kernsmith_runtime::memory::check_host_room;

use super::compressed::Compressed;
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
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Source {
    child: i32,
    row: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct Link {
    child: u32,
    from: u32,
    to: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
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
    /// The next so many places of a table.
    fn following(self, length: u32) -> Span {
        Span { first: self.end, end: self.end + length }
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
    pub fn new(matrix: &Compressed, fronts: &Fronts) -> Result<Tables> {
        let lines =
            fronts.outlines.iter().map(|outline| outline.width.max(outline.rows) as usize).sum::<usize>();
        if lines > MAX_LENGTH {
            let reason = format!("the fronts have {lines} rows or columns in all, and the limit is 2^30");
            return Err(Error::unsupported(reason));
        }
        check_host_room(lines * BYTES_A_LINE)?;

        let mut tables = writer::write(matrix, fronts);
        tables.place_factors();
        tables.place_work(fronts);
        Ok(tables)
    }

    /// Makes the entries name the values of a larger matrix, which has these `numbers` for them.
    pub fn renumber_values(&mut self, numbers: &[u32]) {
        self.entries.iter_mut().for_each(|entry| entry.value = numbers[entry.value as usize]);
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

    /// Finds each strip's height, and room for its reflectors and its part of R.
    fn place_factors(&mut self) {
        for strip in &mut self.strips {
            let front = &self.fronts[strip.front as usize];
            let left = strip.left as usize;
            let [r_rows, width] = front.r_shape(left);
            let height = front.sources.range().len().min((strip.sources as usize).max(left + STRIP));
            strip.height = height as u32;
            strip.reflectors = self.reflectors as u64;
            strip.r = self.r as u64;
            // Each column before it that is no pivot has taken a row.
            let reach = height.saturating_sub(left.saturating_sub(front.pivots as usize));
            let count = reach.min(width);
            self.reflectors += (reach + count) * count;
            self.r += r_rows * width;
        }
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
