//! The rules of hopper.cuh: which problems it takes, its tiles, and its two wgmma instructions.

use std::fmt;

use kernsmith::family::{Geometry, Strided, TensorMap, parameters};
use kernsmith::{DType, Limits, Target};

use super::kernel::{Body, headers};
use super::problem::{CHUNK_BYTES, Form, Operands, Problem};

const THREADS: usize = 3 * 128;
const TILE_QUERIES: usize = 128;
/// With fewer, most of a tile is empty, and the portable kernel's sharing of keys among heads gains more.
const LEAST_QUERIES: usize = 64;
const STAGES: usize = 2;
const SLAB_COLUMNS: usize = 64;
const ELEMENT_BYTES: usize = 2;
/// For the barriers, and to align the tiles.
const SPARE_SHARED_BYTES: usize = 2048;
const MAX_MAP_STRIDE: u64 = 1 << 40;

parameters! {
    #[derive(Clone, Copy)]
    struct Mapped {
        map: TensorMap,
        batch_step: u32,
        head_step: u32,
    }

    pub struct Members {
        q: Mapped,
        k: Mapped,
        v: Mapped,
        problem: Operands,
        takes_pairs: bool,
    }
}

impl Mapped {
    /// A tensor map has one axis for both batch and head, so that steps by what divides their strides.
    fn new(operand: &Strided<4>, tile_rows: usize) -> Option<Mapped> {
        let [batch, heads, rows, size] = operand.shape.map(|size| size as u64);
        let bytes = |axis: usize| {
            let stride = u64::try_from(operand.strides[axis]).ok()? * ELEMENT_BYTES as u64;
            (stride < MAX_MAP_STRIDE && !operand.shape.contains(&0)).then_some(stride)
        };
        let [batch_stride, head_stride] = [bytes(0)?, bytes(1)?];
        let row_stride = bytes(2).filter(|&stride| stride > 0)?;
        let item_stride = greatest_common_divisor(batch_stride, head_stride).max(CHUNK_BYTES as u64);
        let last_item = ((batch - 1) * batch_stride + (heads - 1) * head_stride) / item_stride;
        let map = TensorMap {
            address: operand.first.0,
            sizes: [size * ELEMENT_BYTES as u64, rows, last_item + 1],
            strides: [row_stride, item_stride],
            box_sizes: [SLAB_COLUMNS * ELEMENT_BYTES, tile_rows].map(|size| size as u32),
            rounds_to_tf32: false,
        };
        let [batch_step, head_step] = [batch_stride, head_stride].map(|stride| (stride / item_stride) as u32);
        i32::try_from(last_item).is_ok().then_some(Mapped { map, batch_step, head_step })
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[derive(Clone, Copy, Hash)]
pub struct Tiling {
    keys: usize,
    query_stages: usize,
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wgmma{TILE_QUERIES}x{}", self.keys)
    }
}

pub struct Hopper {
    members: Members,
    tiling: Tiling,
    geometry: Geometry,
}

impl Hopper {
    pub fn choose(problem: &Problem, limits: Limits) -> Option<Hopper> {
        let Problem { form, operands } = problem;
        let [batch, heads, queries, _] = problem.scores_shape();
        if limits.target != Target::HOPPER || queries < LEAST_QUERIES {
            return None;
        }
        let columns = form.size.next_multiple_of(SLAB_COLUMNS);
        let tiling = match columns {
            ..=128 => Tiling { keys: 128, query_stages: 2 },
            _ => Tiling { keys: 64, query_stages: 1 },
        };

        // A cache that threads copy needs no map.
        let q = Mapped::new(&operands.q, TILE_QUERIES)?;
        let is_copied = form.paging.is_some() || form.cached != form.element;
        let map = |cache| if is_copied { Some(q) } else { Mapped::new(cache, tiling.keys) };
        let tiles = queries.div_ceil(TILE_QUERIES);
        let takes_pairs = problem.is_causal() && batch * heads * tiles > limits.multiprocessors;
        let members =
            Members { q, k: map(&operands.k)?, v: map(&operands.v)?, problem: *operands, takes_pairs };

        let turns = batch * heads * if takes_pairs { tiles.div_ceil(2) } else { tiles };
        let shared_rows = tiling.query_stages * TILE_QUERIES + 2 * STAGES * tiling.keys;
        let mut geometry = Geometry::new([turns.min(limits.multiprocessors), 1, 1], [THREADS, 1, 1]);
        geometry.shared_bytes = shared_rows * columns * ELEMENT_BYTES + SPARE_SHARED_BYTES;
        Some(Hopper { members, tiling, geometry })
    }
}

impl Body for Hopper {
    type Members = Members;
    type Variant = Tiling;

    const ENTRY: &'static str = "attention_hopper";
    const HEADERS: &'static [(&'static str, &'static str)] = headers!("hopper.cuh", "cache.cuh");

    fn members(&self) -> &Members {
        &self.members
    }

    fn variant(&self) -> &Tiling {
        &self.tiling
    }

    fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn type_name(&self) -> String {
        format!("Hopper<Form, Products, {}, {}>", self.tiling.keys, self.tiling.query_stages)
    }

    fn definitions(&self, form: &Form) -> String {
        let scores = |name, adds| Product { name, columns: self.tiling.keys, adds, is_of_values: false };
        let columns = form.size.next_multiple_of(SLAB_COLUMNS);
        let values = Product { name: "add_values", columns, adds: true, is_of_values: true };
        let products = [scores("start_scores", false), scores("add_scores", true), values];
        format!(
            "\nstruct Products {{\n{}}};\n",
            products.map(|product| product.definition(form.element)).concat()
        )
    }
}

/// One wgmma of 64 rows and a depth of 16. It is written out here, as its text lists every register.
struct Product {
    name: &'static str,
    columns: usize,
    adds: bool,
    /// Then the first operand is in registers, and the second is turned.
    is_of_values: bool,
}

impl Product {
    fn definition(&self, element: DType) -> String {
        let Product { name, columns, adds, is_of_values } = *self;
        let count = columns / 2;
        let list = |range: std::ops::Range<usize>, item: &dyn Fn(usize) -> String| {
            Vec::from_iter(range.map(item)).join(", ")
        };
        let register = |n| format!("%{n}");
        let sums = list(0..count, &register);
        let outputs = list(0..count, &|n| format!("\"{}f\"(d[{n}])", if adds { '+' } else { '=' }));
        let (a_type, a, a_inputs, turns) = match is_of_values {
            true => {
                let inputs = list(0..4, &|n| format!("\"r\"(a[{n}])"));
                ("const u32*", format!("{{{}}}", list(count + 1..count + 5, &register)), inputs, "1")
            }
            false => ("u64", register(count + 1), "\"l\"(a)".to_owned(), "0, 0"),
        };
        let adds = u8::from(adds);
        format!(
            "  static KS_FN void {name}(f32 (&d)[{count}], {a_type} a, u64 b) {{\n    \
             asm volatile(\"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{element}.{element} \"\n      \
             \"{{{sums}}}, {a}, %{count}, {adds}, 1, 1, {turns};\"\n      \
             : {outputs}\n      \
             : \"l\"(b), {a_inputs});\n  }}\n"
        )
    }
}
