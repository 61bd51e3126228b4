//! The kernels of a sort and of a selection. Each reads rows of values with their positions, and writes them reordered.

mod render;

use arrayvec::ArrayVec;

use crate::dtype::DType;
use crate::kernel::{Address, Geometry, Launchable, Parameters, WARP_SIZE};
use crate::layout::{Index, MAX_OPERANDS, Nested, Operand, Place, Walk};
use crate::op::Program;
use crate::op::signature::Role;
use crate::parameters;

/// The bits that one pass of the radix sort orders by.
pub const DIGIT_BITS: usize = 8;
/// The most operands that a key op may have. The positions, both outputs and a counter go beside them.
pub const MAX_KEY_OPERANDS: usize = MAX_OPERANDS - 4;

/// A distribution has a thread for each digit.
const MAX_WARPS: usize = (1 << DIGIT_BITS) / WARP_SIZE;
const USUAL_ITEMS: usize = 8;
/// What a tile's values and positions may take of shared memory.
const TILE_BYTES: usize = 32 << 10;
const MAX_TILE: usize = 4096;
/// Up to this length, counting the elements that go before each is less work than a radix sort.
const LONGEST_COUNTED: usize = 64;
const COUNTING_THREADS: usize = 256;

parameters! {
    /// Of sort/keys.cuh.
    struct Pass { counts: Address, kept: i64, tiles: u32, first_bit: u32, end_bit: u32, is_descending: u32 }
}

/// What a kernel does with its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Step {
    /// Sorts rows of one tile by the bits below `end_bit`.
    Whole { end_bit: usize },
    /// Writes, at `counts`, how many elements of each tile have each digit, as `[row, digit, tile]`.
    Count { first_bit: usize, counts: u64 },
    /// Moves each element to its place by one digit. `offsets` are the exclusive sums of each row's counts.
    Distribute { first_bit: usize, offsets: u64 },
    /// Keeps the elements of each tile that would come first, in the order that they have.
    Select,
}

/// Rows to read, and where to write them. Every operand broadcasts to `shape`, but for the outputs along `axes`.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    #[allow(missing_docs)]
    pub shape: &'a [usize],
    /// Those that a row runs along, as bits.
    pub axes: u8,
    /// It makes a value of the inputs. Without it there is one, which has the values.
    pub key: Option<&'a Program>,
    #[allow(missing_docs)]
    pub inputs: &'a [Operand<'a>],
    /// Where each value first stood, if not where it stands now.
    pub positions: Option<Operand<'a>>,
    /// The dtype that holds any of those.
    pub position_dtype: DType,
    /// For the values, and for the positions.
    pub outputs: [Option<Operand<'a>>; 2],
    /// How many elements of a row are written, or of each tile in a selection.
    pub kept: usize,
    #[allow(missing_docs)]
    pub is_descending: bool,
}

/// The most elements of a row that one block holds.
pub fn tile_size(value: DType, position: DType) -> usize {
    (TILE_BYTES / (value.size() + position.size()).next_power_of_two()).min(MAX_TILE)
}

#[derive(Clone, Copy, Debug, Hash)]
enum Algorithm {
    Counting,
    OnChip,
    Count,
    Distribute,
    Select,
}

#[derive(Clone, Copy, Debug, Hash)]
struct Variant {
    algorithm: Algorithm,
    warps: usize,
    /// The elements of a thread.
    items: usize,
    index: Index,
}

/// One launch.
pub struct SortKernel<'a> {
    lines: Lines<'a>,
    step: Step,
    /// The inputs, the positions and the outputs that there are.
    operands: ArrayVec<Operand<'a>, MAX_OPERANDS>,
    inner: Walk,
    outer: Walk,
    variant: Variant,
}

impl Lines<'_> {
    pub(crate) fn value_dtype(&self) -> DType {
        self.key
            .and_then(|key| key.results().next())
            .map_or_else(|| self.inputs[0].dtype, |result| result.dtype)
    }
}

impl<'a> SortKernel<'a> {
    /// For at most [`MAX_KEY_OPERANDS`] inputs.
    pub fn new(lines: Lines<'a>, step: Step) -> SortKernel<'a> {
        let mut operands: ArrayVec<Operand, MAX_OPERANDS> = lines.inputs.iter().copied().collect();
        operands.extend(lines.positions.into_iter().chain(lines.outputs.into_iter().flatten()));
        // A counter leads, so that a row is in row-major order however it lies in memory.
        operands.push(Operand {
            name: "",
            dtype: DType::U64,
            role: Role::Index,
            place: Place::Index { axes: lines.axes, first: 0 },
        });
        let mut inner = Walk::default();
        let mut outer = Walk::default();
        inner.cover(lines.shape, lines.axes, &operands, operands.len() - 1);
        outer.cover(lines.shape, !lines.axes, &operands, 0);
        let index = Index::along(&inner, operands.len());
        operands.pop();

        let length = inner.count();
        let algorithm = match step {
            Step::Whole { .. } if length <= LONGEST_COUNTED => Algorithm::Counting,
            Step::Whole { .. } => Algorithm::OnChip,
            Step::Count { .. } => Algorithm::Count,
            Step::Distribute { .. } => Algorithm::Distribute,
            Step::Select => Algorithm::Select,
        };
        let tile = length
            .next_power_of_two()
            .clamp(WARP_SIZE * USUAL_ITEMS, tile_size(lines.value_dtype(), lines.position_dtype));
        let warps = match algorithm {
            Algorithm::Counting => COUNTING_THREADS / WARP_SIZE,
            _ => (tile / (WARP_SIZE * USUAL_ITEMS)).min(MAX_WARPS),
        };
        let variant = Variant { algorithm, warps, items: tile / (warps * WARP_SIZE), index };
        SortKernel { lines, step, operands, inner, outer, variant }
    }

    /// Whether there is nothing for it to do.
    pub fn is_empty(&self) -> bool {
        self.inner.count() == 0 || self.outer.count() == 0 || self.lines.kept == 0
    }

    /// Whether its rows are too short for a selection to save anything.
    pub fn is_short(&self) -> bool {
        self.inner.count() <= LONGEST_COUNTED
    }

    fn tiles(&self) -> usize {
        self.inner.count().div_ceil(self.variant.warps * WARP_SIZE * self.variant.items)
    }

    fn nested(&self) -> Nested<'_> {
        Nested {
            inner: &self.inner,
            outer: &self.outer,
            inner_index: self.variant.index,
            outer_index: Index::I64,
        }
    }
}

impl Launchable for SortKernel<'_> {
    const AWAITS_PREVIOUS: bool = true;

    fn geometry(&self) -> Geometry {
        let threads = self.variant.warps * WARP_SIZE;
        let blocks = match self.variant.algorithm {
            Algorithm::Counting => self.outer.count().div_ceil(threads / self.inner.count().max(1)),
            _ => self.outer.count() * self.tiles(),
        };
        Geometry::new([blocks, 1, 1], [threads, 1, 1])
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        let (counts, bits) = match self.step {
            Step::Whole { end_bit } => (0, 0..end_bit),
            Step::Count { first_bit, counts } | Step::Distribute { first_bit, offsets: counts } => {
                (counts, first_bit..first_bit + DIGIT_BITS)
            }
            Step::Select => (0, 0..0),
        };
        self.nested().put_spaces(parameters);
        parameters.push(&Pass {
            counts: Address(counts),
            kept: self.lines.kept as i64,
            tiles: self.tiles() as u32,
            first_bit: bits.start as u32,
            end_bit: bits.end as u32,
            is_descending: self.lines.is_descending.into(),
        });
        for position in 0..self.operands.len() {
            self.nested().put_operand(&self.operands, position, parameters);
        }
    }
}
