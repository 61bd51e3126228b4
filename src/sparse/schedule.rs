//! Which fronts share a launch, and in what order their strips start.

use kernsmith_codegen::linalg::sparse::{Group, STRIP};
use kernsmith_codegen::wgsl::linalg::sparse::Level;

use super::fronts::Fronts;
use super::tables::{Front, Tables};

/// So few blocks go sooner beside taller ones than in a launch of their own.
pub(super) const FEW_BLOCKS: usize = 128;

#[derive(Debug)]
pub(super) struct Schedule {
    /// From the deepest, each with a group for each height that it has.
    pub levels: Vec<Vec<Group>>,
    /// The numbers of the strips. The fronts of a group take turns, so that all their pipelines run at once.
    pub tasks: Vec<u32>,
}

impl Schedule {
    pub fn new(fronts: &Fronts, tables: &Tables) -> Schedule {
        let mut levels = vec![];
        let mut tasks = Vec::with_capacity(tables.strips.len());
        let mut numbers = 0..0;
        for level in fronts.levels() {
            let groups = level.chunk_by(|a, b| a.height() == b.height()).map(|alike| {
                numbers = numbers.end..numbers.end + alike.len();
                let first = tasks.len();
                let strips = tables.fronts[numbers.clone()].iter().flat_map(|front| front.strips.range());
                tasks.extend(strips.map(|strip| strip as u32));
                tasks[first..].sort_by_key(|&strip| tables.strips[strip as usize].left);
                Group { height: alike[0].height(), fronts: numbers.clone(), tasks: first..tasks.len() }
            });
            levels.push(groups.collect());
        }
        Schedule { levels, tasks }
    }

    /// The groups as WebGPU takes them, from the leaves up.
    pub fn for_shaders(&self, tables: &Tables) -> Vec<Level> {
        let level = |group: &Group| {
            let fronts = &tables.fronts[group.fronts.clone()];
            let strips = |front: &Front| front.strips.range().len();
            // Once a front's rows have run out, all its other strips end in one step.
            let steps = |front: &Front| {
                strips(front).min((front.pivots as usize + front.sources.range().len()).div_ceil(STRIP) + 1)
            };
            let tasks = &self.tasks[group.tasks.clone()];
            let start = |step: usize| {
                group.tasks.start
                    + tasks.partition_point(|&strip| {
                        (tables.strips[strip as usize].left as usize) < step * STRIP
                    })
            };
            Level {
                group: group.clone(),
                strips: fronts.iter().map(strips).max().unwrap_or(0),
                step_starts: (0..fronts.iter().map(steps).max().unwrap_or(0)).map(start).collect(),
            }
        };
        self.levels.iter().flatten().map(level).collect()
    }

    /// The launches for a batch, from the leaves up.
    pub fn groups(&self, items: usize) -> Vec<Group> {
        let mut launches: Vec<Group> = vec![];
        for level in &self.levels {
            for (number, group) in level.iter().enumerate() {
                match launches.last_mut() {
                    Some(taller) if number > 0 && group.tasks.len().saturating_mul(items) <= FEW_BLOCKS => {
                        (taller.fronts.end, taller.tasks.end) = (group.fronts.end, group.tasks.end);
                    }
                    _ => launches.push(group.clone()),
                }
            }
        }
        launches
    }
}
