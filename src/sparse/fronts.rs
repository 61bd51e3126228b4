//! Merges the nodes of the elimination tree into fronts, and puts those in levels.

use std::cmp::Reverse;

use kernsmith_codegen::linalg::sparse::{Height, STRIP};

use super::compressed::{Compressed, Lists};
use super::elimination::{EliminationTree, NONE, inverse, look_up};

/// A front's sizes, and its place in the tree.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outline {
    pub pivots: u32,
    pub width: u32,
    /// The most rows that it can have, which is when every pivot below it is dead.
    pub rows: u32,
    /// The rows that it has when none is.
    pub rows_at_full_rank: u32,
    /// The entries of the matrix's rows that start in it.
    pub entries: u32,
    /// [`NONE`] for a root.
    pub parent: u32,
    /// How far it is from its root. Its parent is one less, so only two levels are ever worked on at once.
    pub depth: u32,
}

/// Fronts by falling depth, and in a level by [`Height`].
pub(super) struct Fronts {
    pub outlines: Vec<Outline>,
    /// The matrix's columns in the tree's order.
    pub columns: Vec<u32>,
    /// The front that each of those is a pivot of.
    pub column_fronts: Vec<u32>,
    /// The front that each row starts in, or [`NONE`] if it is empty.
    pub row_fronts: Vec<u32>,
}

impl Outline {
    /// The columns that are no pivots.
    pub fn border(&self) -> u32 {
        self.width - self.pivots
    }

    pub fn height(&self) -> Height {
        Height::of(self.rows as usize)
    }
}

impl Fronts {
    pub fn new(matrix: &Compressed, tree: EliminationTree) -> Fronts {
        let supernodes = merge(&tree);
        let mut column_fronts = vec![NONE; tree.columns.len()];
        supernodes.iter().zip(0..).for_each(|(own, front)| column_fronts[own.top as usize] = front);
        for node in (0..column_fronts.len()).rev() {
            if column_fronts[node] == NONE {
                column_fronts[node] = column_fronts[tree.parents[node] as usize];
            }
        }

        let front_of = |node: u32| look_up(&column_fronts, node);
        let outline = |&Supernode { top, pivots, width, .. }: &Supernode| Outline {
            pivots,
            width,
            parent: front_of(tree.parents[top as usize]),
            ..Outline::default()
        };
        let outlines = supernodes.iter().map(outline).collect();
        let row_fronts = tree.leaders.into_iter().map(front_of).collect();
        let mut fronts = Fronts { outlines, columns: tree.columns, column_fronts, row_fronts };
        fronts.count_rows(matrix);
        fronts.sort_into_levels();
        fronts
    }

    /// From the deepest.
    pub fn levels(&self) -> impl Iterator<Item = &[Outline]> {
        self.outlines.chunk_by(|a, b| a.depth == b.depth)
    }

    fn count_rows(&mut self, matrix: &Compressed) {
        for (row, &front) in self.row_fronts.iter().enumerate().filter(|&(_, &front)| front != NONE) {
            let outline = &mut self.outlines[front as usize];
            outline.rows += 1;
            outline.rows_at_full_rank += 1;
            outline.entries += matrix.rows.range(row).len() as u32;
        }
        for number in 0..self.outlines.len() {
            let child = self.outlines[number];
            if child.parent != NONE {
                let parent = &mut self.outlines[child.parent as usize];
                parent.rows += child.rows.min(child.border());
                parent.rows_at_full_rank +=
                    child.rows_at_full_rank.min(child.width).saturating_sub(child.pivots);
            }
        }
    }

    fn sort_into_levels(&mut self) {
        let Fronts { outlines, column_fronts, row_fronts, .. } = self;
        for number in (0..outlines.len()).rev() {
            if outlines[number].parent != NONE {
                outlines[number].depth = outlines[outlines[number].parent as usize].depth + 1;
            }
        }
        const HEIGHTS: u32 = Height::Short as u32 + 1;
        let deepest = outlines.iter().map(|outline| outline.depth).max().unwrap_or(0);
        let group = |outline: &Outline| (deepest - outline.depth) * HEIGHTS + outline.height() as u32;
        let order =
            Lists::dealt(((deepest + 1) * HEIGHTS) as usize, outlines.iter().map(group).zip(0..)).items;

        *outlines = order.iter().map(|&front| outlines[front as usize]).collect();
        let numbers = inverse(&order);
        let parents = outlines.iter_mut().map(|outline| &mut outline.parent);
        parents.chain(column_fronts).chain(row_fronts).for_each(|front| *front = look_up(&numbers, *front));
    }
}

/// The nodes that are to be one front's pivots.
#[derive(Clone, Copy)]
struct Supernode {
    /// The ancestor of all the others.
    top: u32,
    pivots: u32,
    width: u32,
    /// The entries of R that are stored only because nodes were merged.
    padding: u64,
}

impl Supernode {
    fn border(&self) -> u32 {
        self.width - self.pivots
    }

    /// This with a child's pivots too, if a level less is worth the zeros.
    fn absorbing(&self, child: &Supernode) -> Option<Supernode> {
        let pivots = self.pivots + child.pivots;
        let width = self.width + child.pivots;
        let added = u64::from(child.pivots) * u64::from(self.width - child.border());
        let padding = self.padding + child.padding + added;
        let stored = u64::from(pivots) * u64::from(2 * width - pivots + 1) / 2;
        // A narrow child is left to shed its rows first.
        let is_alike = 2 * child.border() >= self.width && 4 * padding <= stored;
        let is_worthwhile = added == 0 || width as usize <= STRIP || is_alike;
        is_worthwhile.then_some(Supernode { top: self.top, pivots, width, padding })
    }
}

/// Each comes after its children.
fn merge(tree: &EliminationTree) -> Vec<Supernode> {
    let mut finished = vec![];
    // Those whose parents are yet to come. In a postorder, a node's children are the last of them.
    let mut waiting: Vec<Supernode> = vec![];
    for (&count, node) in tree.counts.iter().zip(0..) {
        let children =
            waiting.iter().rev().take_while(|child| tree.parents[child.top as usize] == node).count();
        let first_child = waiting.len() - children;
        waiting[first_child..].sort_by_key(|child| Reverse(child.border()));
        let mut own = Supernode { top: node, pivots: 1, width: count, padding: 0 };
        for child in waiting.drain(first_child..) {
            match own.absorbing(&child) {
                Some(merged) => own = merged,
                None => finished.push(child),
            }
        }
        waiting.push(own);
    }
    finished.extend(waiting);
    finished
}
