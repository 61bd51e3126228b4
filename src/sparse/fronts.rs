//! Merges the nodes of the elimination tree into fronts, and puts those in levels.

use std::cmp::Reverse;

use kernsmith_codegen::linalg::sparse::{Height, STRIP};

use super::compressed::{Compressed, Lists};
use super::elimination::{EliminationTree, inverse};

/// A front's sizes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outline {
    pub pivots: usize,
    pub width: usize,
    /// The most rows that it can have, which is when every pivot below it is dead.
    pub rows: usize,
    /// How far it is from its root. Its parent is one less, so only two levels are ever worked on at once.
    pub depth: usize,
    /// The entries of R that are stored only because nodes were merged.
    padding: usize,
}

/// Fronts by falling depth, and in a level by [`Height`]. Columns go by their nodes' numbers.
pub(super) struct Fronts {
    pub outlines: Vec<Outline>,
    pub pivots: Lists<u32>,
    pub children: Lists<u32>,
    /// The rows of the matrix that start in each.
    pub rows: Lists<u32>,
    /// The node of each column.
    pub nodes: Vec<u32>,
    /// The first node of each row, unless it is empty.
    pub leaders: Vec<Option<u32>>,
}

impl Outline {
    /// The columns that are no pivots.
    pub fn border(&self) -> usize {
        self.width - self.pivots
    }

    pub fn most_passed_up(&self) -> usize {
        self.rows.min(self.border())
    }

    /// This front with a child's pivots too, if a level less is worth the zeros.
    fn absorbing(&self, child: &Outline) -> Option<Outline> {
        let (pivots, width) = (self.pivots + child.pivots, self.width + child.pivots);
        let added = child.pivots * (self.width - child.border());
        let padding = self.padding + child.padding + added;
        let stored = pivots * width - pivots * (pivots - 1) / 2;
        // A narrow child is left to shed its rows first.
        let is_alike = 2 * child.border() >= self.width && 4 * padding <= stored;
        (added == 0 || width <= STRIP || is_alike).then_some(Outline { pivots, width, padding, ..*self })
    }
}

impl Fronts {
    pub fn new(matrix: &Compressed, tree: &EliminationTree) -> Fronts {
        let (mut outlines, tops) = merge(tree);
        let nodes = inverse(&tree.columns);
        let leader = |row| matrix.rows[row].iter().map(|&column: &u32| nodes[column as usize]).min();
        let leaders: Vec<Option<u32>> = (0..matrix.rows.count()).map(leader).collect();

        // Until they are sorted, fronts go by their top nodes.
        let mut order: Vec<usize> = (0..tops.len()).filter(|&node| tops[node] == node).collect();
        let parent = |top: usize| tree.parents[top].map(|node| tops[node as usize]);
        leaders.iter().flatten().for_each(|&node| outlines[tops[node as usize]].rows += 1);
        let edges = order.iter().filter_map(|&child| Some((child, parent(child)?)));
        edges.clone().for_each(|(child, parent)| outlines[parent].rows += outlines[child].most_passed_up());
        edges.rev().for_each(|(child, parent)| outlines[child].depth = outlines[parent].depth + 1);
        order.sort_by_key(|&top| (Reverse(outlines[top].depth), Height::of(outlines[top].rows)));

        let (count, mut numbers) = (order.len(), vec![0; tops.len()]);
        order.iter().zip(0..).for_each(|(&top, number)| numbers[top] = number);
        let front_of = |node: u32| numbers[tops[node as usize]];
        let children = order.iter().zip(0..).filter_map(|(&top, child)| Some((numbers[parent(top)?], child)));
        let rows = leaders.iter().zip(0..).filter_map(|(&node, row)| Some((front_of(node?), row)));
        Fronts {
            outlines: order.iter().map(|&top| outlines[top]).collect(),
            pivots: Lists::dealt(count, (0..tops.len() as u32).map(|node| (front_of(node), node))),
            children: Lists::dealt(count, children),
            rows: Lists::dealt(count, rows),
            nodes,
            leaders,
        }
    }
}

/// The outline of each front, at its top node, and the top node of each node's front.
fn merge(tree: &EliminationTree) -> (Vec<Outline>, Vec<usize>) {
    let alone = |&count: &u32| Outline { pivots: 1, width: count as usize, rows: 0, depth: 0, padding: 0 };
    let mut outlines: Vec<Outline> = tree.counts.iter().map(alone).collect();
    let mut tops: Vec<usize> = (0..outlines.len()).collect();
    let edges = tree.parents.iter().zip(0..).filter_map(|(&parent, child)| Some((parent?, child)));
    let mut children: Lists<usize> = Lists::dealt(outlines.len(), edges);
    for node in 0..outlines.len() {
        let range = children.range(node);
        children.items[range].sort_by_key(|&child| Reverse(outlines[child].border()));
        for &child in &children[node] {
            if let Some(merged) = outlines[node].absorbing(&outlines[child]) {
                (outlines[node], tops[child]) = (merged, node);
            }
        }
    }
    (0..tops.len()).rev().for_each(|node| tops[node] = tops[tops[node]]);
    (outlines, tops)
}
