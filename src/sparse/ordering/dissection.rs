//! Multilevel nested dissection of the graph of `M^H M`, by the `feral-metis` crate.
//!
//! METIS itself draws on the C library's `rand`, so another thread could change its order, and it takes over the
//! process's signals while it runs.

use feral_metis::{CscPattern, metis_order};
use kernsmith_runtime::memory::check_host_room;

use super::dense_limit;
use crate::sparse::compressed::{Compressed, Lists};
use crate::{Error, Result};

/// The most neighbours that the graph may list for each entry of the matrix, and in all.
const NEIGHBOURS_AN_ENTRY: usize = 32;
const MOST_NEIGHBOURS: usize = 1 << 30;
/// For each neighbour and each column, in the graph and in its coarser copies.
const BYTES_A_COUNT: usize = 64;

pub(super) fn order(matrix: &Compressed) -> Result<Vec<u32>> {
    let graph = graph(matrix)?;
    let count = graph.count();
    // Dense vertices would be in every separator, so they go last.
    let is_dense = |vertex: &u32| graph[*vertex as usize].len() > dense_limit(count);
    let dense: Vec<u32> = (0..count as u32).filter(is_dense).collect();
    let mut is_reached = vec![false; count];
    dense.iter().for_each(|&vertex| is_reached[vertex as usize] = true);

    // The crate would take a pass over the whole graph for each component, so it is given one at a time.
    let mut order = Vec::with_capacity(count);
    let mut numbers = vec![None; count];
    for start in 0..count {
        if !is_reached[start] {
            let vertices = component(&graph, start, &mut is_reached);
            vertices.iter().zip(0..).for_each(|(&vertex, number)| numbers[vertex as usize] = Some(number));
            let dissected = dissect(&graph, &vertices, &numbers)?;
            order.extend(dissected.into_iter().map(|number| vertices[number as usize]));
        }
    }
    order.extend(dense);
    Ok(order)
}

/// The neighbours of each column, ascending. A row joins all its columns, so long ones are left out until it fits.
fn graph(matrix: &Compressed) -> Result<Lists<u32>> {
    let [_, width] = matrix.shape();
    let most_neighbours = MOST_NEIGHBOURS.min(NEIGHBOURS_AN_ENTRY * matrix.rows.items.len());
    let mut longest_row = dense_limit(width);
    let mut listed_for = vec![None; width];
    let mut graph = Lists { starts: vec![0], items: vec![] };
    while graph.count() < width {
        let column = graph.count();
        let first = graph.items.len();
        let rows = matrix.columns[column].iter().map(|&row| &matrix.rows[row as usize]);
        let is_new = |other: &&u32| listed_for[**other as usize].replace(column) != Some(column);
        let neighbours: Vec<u32> =
            rows.filter(|row| row.len() <= longest_row).flatten().filter(is_new).copied().collect();
        if first + neighbours.len() > most_neighbours {
            longest_row /= 2;
            listed_for.fill(None);
            graph = Lists { starts: vec![0], items: vec![] };
            continue;
        }
        // Checked only as it grows, since asking the system is slow.
        if first + neighbours.len() > graph.items.capacity() {
            check_host_room(2 * (first + neighbours.len()) * size_of::<u32>())?;
        }
        graph.items.extend(neighbours);
        graph.items[first..].sort_unstable();
        graph.starts.push(graph.items.len() as u32);
    }
    check_host_room((graph.items.len() + width) * BYTES_A_COUNT)?;
    Ok(graph)
}

/// The vertices that `start` leads to through those not yet reached, ascending.
fn component(graph: &Lists<u32>, start: usize, is_reached: &mut [bool]) -> Vec<u32> {
    let mut vertices = vec![start as u32];
    is_reached[start] = true;
    let mut visited = 0;
    while let Some(&vertex) = vertices.get(visited) {
        let is_new = |other: &&u32| !std::mem::replace(&mut is_reached[**other as usize], true);
        vertices.extend(graph[vertex as usize].iter().filter(is_new));
        visited += 1;
    }
    vertices.sort_unstable();
    vertices
}

/// Orders a component, whose vertices go by their `numbers` in it. Dense ones have none.
fn dissect(graph: &Lists<u32>, vertices: &[u32], numbers: &[Option<i32>]) -> Result<Vec<i32>> {
    let mut starts = vec![0];
    let mut neighbours = vec![];
    for &vertex in vertices {
        neighbours.extend(graph[vertex as usize].iter().filter_map(|&other| numbers[other as usize]));
        starts.push(neighbours.len() as i32);
    }
    let failed = |message: String| Error::library("nested dissection", message);
    let pattern = CscPattern::new(vertices.len(), &starts, &neighbours);
    let pattern = pattern.ok_or_else(|| failed("the graph was refused".to_owned()))?;
    metis_order(&pattern).map_err(|error| failed(error.to_string()))
}
