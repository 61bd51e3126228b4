//! Multifrontal sparse QR, on the tables and the arrays that CUDA's kernels have.

mod fronts;
mod items;

pub use fronts::Level;
use kernsmith_templates::wgsl;

use super::arrays::{Arrays, NONE};
use crate::dtype::DType;
use crate::linalg::Batch;
use crate::linalg::sparse::{
    Criteria, Factoring, Factors, Given, Group, Height, Pattern, Threshold, Tree, Values, Verdicts,
};
use crate::wgsl::Encoder;
use crate::wgsl::interface::{Usage, WORD};

const FILES: &[&str] =
    &[wgsl::PANEL, wgsl::TREE, wgsl::VALUES, wgsl::FACTOR, wgsl::SUBSTITUTE, wgsl::SIDES, wgsl::ASSESS];

/// The shaders for one matrix's tables and values. Each set of arrays that it is given must lie in one allocation.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Shaders {
    pub tree: Tree,
    pub pattern: Pattern,
    pub tasks: u64,
    /// Of all those tables, of which the fronts are the first.
    pub table_bytes: usize,
    pub values: Values,
}

impl Shaders {
    fn arrays(&self, usage_of_values: Usage) -> Arrays {
        let Shaders { tree, pattern, values, .. } = *self;
        let start = tree.fronts.0;
        let tables = Batch {
            dtype: DType::I32,
            address: start,
            items: 1,
            rows: self.table_bytes / WORD,
            columns: 1,
            strides: [0, 1, 0],
        };
        let longest = Batch {
            dtype: DType::I32,
            rows: 2,
            strides: [2 * values.longest.strides[0], 1, 0],
            ..values.longest
        };
        let own = [
            ("entries", values.entries),
            ("lengths", values.lengths),
            ("scales", values.scales),
            ("roots", values.roots),
            ("longest", longest),
        ];
        let mut arrays = Arrays::new(FILES).read([("tables", tables)]).window(usage_of_values, &own);
        let places = [
            ("fronts", tree.fronts.0),
            ("strips", tree.strips.0),
            ("columns", tree.columns.0),
            ("sources", tree.sources.0),
            ("links", tree.links.0),
            ("tree_entries", tree.entries.0),
            ("column_starts", pattern.column_starts.0),
            ("entry_rows", pattern.entry_rows.0),
            ("row_starts", pattern.row_starts.0),
            ("terms", pattern.terms.0),
            ("origin_starts", pattern.origin_starts.0),
            ("origins", pattern.origins.0),
            ("tasks", self.tasks),
        ];
        for (name, address) in places {
            arrays = arrays.integer(name, ((address - start) as usize / WORD) as i32);
        }
        arrays
            .integer("items", values.entries.items as i32)
            .integer("m_rows", pattern.rows)
            .integer("is_transposed", pattern.is_adjoint)
            .integer("fullest_row", pattern.fullest_row as i32)
            .float("damping", values.damping)
    }

    /// Gives `encoder` every shader that any pattern can need, with nothing to do.
    pub fn list<E: Encoder>(encoder: &mut E) -> Result<(), E::Error> {
        let [integers, bytes] = [DType::I32, DType::U8].map(|dtype| Batch { dtype, ..NONE });
        let values =
            Values { entries: NONE, lengths: NONE, scales: NONE, roots: NONE, longest: NONE, damping: 0.0 };
        let shaders =
            Shaders { tree: Tree::default(), pattern: Pattern::default(), tasks: 0, table_bytes: 0, values };
        let factors = Factors {
            reflectors: NONE,
            r: NONE,
            outcomes: integers,
            panels: integers,
            rows: integers,
            pivot_rows: integers,
        };
        let verdicts = Verdicts { rank: integers, status: integers, condition: NONE };
        let dead = Threshold { fraction: 0.0, is_of_longest: false };
        let factoring = Factoring {
            values,
            dead,
            dead_if_chosen: dead,
            chosen: bytes,
            is_wanted: bytes,
            work: NONE,
            counts: integers,
            places: integers,
            progress: integers,
            tasks: 0,
        };
        for height in [Height::Short, Height::Middling, Height::Tall] {
            let level = &[Level {
                group: Group { height, fronts: 0..0, tasks: 0..0 },
                strips: 1,
                step_starts: vec![0],
            }];
            shaders.factor(encoder, &factors, level, &factoring)?;
            shaders.reflect(encoder, &factors, level, [NONE; 2], true)?;
            shaders.back_substitute(encoder, &factors, level, [NONE; 2])?;
            shaders.forward_substitute(encoder, &factors, level, [NONE; 3])?;
        }
        let criteria = Criteria { doubtful: dead, doubtful_growth: 0.0, least_damping: 0.0, revived: 0 };
        shaders.gather_values(encoder, &Given { values: NONE, weights: NONE, damping: 0.0 })?;
        shaders.assess(encoder, [integers, NONE], &verdicts, criteria)?;
        shaders.sum_dead(encoder, [integers, NONE], dead)?;
        shaders.confirm(encoder, [integers, NONE, NONE, integers], dead, 0.0)?;
        shaders.scale_sides(encoder, [NONE; 3])?;
        shaders.unscale_solutions(encoder, [NONE; 3], [&verdicts; 2])?;
        shaders.residual(encoder, [NONE; 3], integers)
    }
}

fn with_threshold(arrays: Arrays, name: &str, threshold: Threshold) -> Arrays {
    arrays
        .float(name, threshold.fraction)
        .integer(&format!("{name}_is_of_longest"), threshold.is_of_longest.into())
}
