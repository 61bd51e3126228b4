//! Rows that are grouped or gathered on the device, and the launches of routing.cuh that prepare them.

use super::instance::{Argument, Instance};
use super::matrix::ScaleArrays;
use super::members::{Rows, Scales};
use super::operands::Given;
use super::{Code, Conversion, Matrix, Operands, Part, Scaling};
use crate::dtype::{DType, Kind};
use crate::kernel::{Address, Alarm, IndexCheck, passed_as};
use crate::op::OpError;
use crate::parameters;

/// No tile is lower. The list of slabs has room for these, so its size does not depend on the kernel.
const LEAST_HEIGHT: usize = 16;
/// The size of `Groups::Slab`. The count goes before the list, in as many bytes.
const SLAB_BYTES: usize = 16;
const MAX_LISTING_THREADS: usize = 256;
const PICKING_THREADS: usize = 256;
/// As order.cuh has them.
const COUNTED_ROWS: usize = 128;
const PROGRESS_BYTES: usize = 8;

const OFFSETS: IndexCheck = IndexCheck {
    op: "matmul",
    operand: "offsets",
    rule: "each must be from 0 to the number of rows, and no less than the one before",
};
const PICKS: IndexCheck =
    IndexCheck { op: "matmul", operand: "rows", rule: "each must be a row of `a`, or -1 for padding" };

parameters! {
    /// `Groups` of order.cuh.
    pub(super) struct Slabs { count: Address, list: Address, m: u32, items: u32 }

    /// `Indices` of routing.cuh, which has the next two as well.
    struct IndicesMembers { values: Address, bytes: u32, are_signed: u32 }

    struct ListSlabs { groups: Slabs, offsets: Indices, height: u32, alarm: Alarm }

    struct PickRows {
        picks: Indices,
        checked: Address,
        progress: Address,
        source_rows: u32,
        rows: u32,
        source_scales: Scales,
        scales: Scales,
        alarm: Alarm,
    }

    struct GatherRows { x: Rows, out: Rows, picks: Address }

    /// Of gathered.cuh.
    #[derive(Default)]
    pub(super) struct Gathering {
        source: Address,
        picked: Address,
        picks: Address,
        progress: Address,
        source_stride: u64,
        rows: u32,
        row_bytes: u32,
    }
}

/// Contiguous integers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Indices {
    address: u64,
    pub count: usize,
    dtype: DType,
}

impl Indices {
    /// What a kernel takes for no indices.
    pub const NONE: Indices = Indices { address: 0, count: 0, dtype: DType::U32 };

    pub fn new(given: Given) -> Result<Indices, OpError> {
        let dtype = given.operand.dtype;
        let shape = given.layout()?.shape();
        if shape.len() != 1 {
            return Err(given.refusal(format_args!("must have 1 axis; it is {shape:?}")));
        }
        if !matches!(dtype.kind(), Kind::Signed | Kind::Unsigned) {
            return Err(given.refusal(format_args!("is {dtype}, where integers are needed")));
        }
        let (address, count) = given.flat(dtype)?;
        Ok(Indices { address, count, dtype })
    }
}

passed_as!(Indices => IndicesMembers, |indices| IndicesMembers {
    values: Address(indices.address),
    bytes: indices.dtype.size() as u32,
    are_signed: (indices.dtype.kind() == Kind::Signed).into(),
});

/// Rows of A whose scales could not start anywhere, or be moved one by one.
fn check_routable(operands: &Operands, a: &Matrix) -> Result<(), OpError> {
    operands
        .require(a.shape[0] == 1 && !a.batched, "an `a` that is grouped or gathered has no batch axis")?;
    operands.require(
        !a.format.code.is_for_weights(),
        "an `a` that is grouped or gathered holds floats or i8; `dequantize` can gather the rows of other formats",
    )?;
    operands.require(
        a.format.scaling != Scaling::Block128,
        "the rows of an `a` that is grouped or gathered cannot share 128x128 scales; use 1x128",
    )
}

/// Runs of rows that each meet their own item of B.
#[derive(Clone, Copy, Debug)]
pub(super) struct Groups {
    pub count: usize,
    rows: usize,
    offsets: Indices,
    slabs: u64,
}

impl Groups {
    pub fn new(operands: &Operands, a: &Matrix, b: &Matrix) -> Result<Option<Groups>, OpError> {
        let Some(given) = operands.get(Part::Offsets) else { return Ok(None) };
        let offsets = Indices::new(given)?;
        let found = offsets.count;
        let [count, n, _] = b.shape;
        check_routable(operands, a)?;
        if found != count + 1 {
            return Err(given
                .refusal(format_args!("must be {}, one more than `b` has items, not {found}", count + 1)));
        }
        let groups = Groups { count, rows: a.shape[1], offsets, slabs: 0 };
        Matrix::check_size([1, groups.most_slabs(LEAST_HEIGHT) * LEAST_HEIGHT, n])
            .map_err(|rule| OpError::bad_operand(operands.call, "out", rule))?;
        Ok(Some(groups))
    }

    pub fn with_room(self, allocate: impl FnOnce(usize) -> u64) -> Groups {
        Groups { slabs: allocate((1 + self.most_slabs(LEAST_HEIGHT)) * SLAB_BYTES), ..self }
    }

    /// The most groups that can have rows.
    pub fn most_filled(&self) -> usize {
        self.count.min(self.rows)
    }

    /// The most slabs that any offsets can make.
    pub fn most_slabs(&self, height: usize) -> usize {
        (self.rows + (height - 1) * self.most_filled()) / height
    }

    pub fn slabs(&self) -> Slabs {
        Slabs {
            count: Address(self.slabs),
            list: Address(self.slabs + SLAB_BYTES as u64),
            m: self.rows as u32,
            items: self.count as u32,
        }
    }

    pub fn listing(&self, height: usize) -> Conversion {
        let members = ListSlabs {
            groups: self.slabs(),
            offsets: self.offsets,
            height: height as u32,
            alarm: Alarm(OFFSETS),
        };
        let kernel = Instance::new("list-slabs", "ListSlabs", members);
        let threads = self.count.next_power_of_two().clamp(32, MAX_LISTING_THREADS);
        Conversion { header: "routing", kernel, blocks: 1, threads }
    }
}

/// Where the rows of A come from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gather {
    source: Matrix,
    picks: Indices,
    /// The address of the picks once they are checked.
    checked: u64,
    /// That of the counts of the rows that a product has gathered.
    progress: u64,
    /// The picked rows, with their scales.
    picked: Matrix,
}

impl Gather {
    /// Gives `a` the shape of what is picked from it.
    pub fn new(operands: &Operands, a: &mut Matrix) -> Result<Option<Gather>, OpError> {
        let Some(given) = operands.get(Part::Picks) else { return Ok(None) };
        let picks = Indices::new(given)?;
        let source = *a;
        check_routable(operands, a)?;
        operands.require(
            !a.tensor_scale.is_some_and(|scale| scale.by_row),
            "a tensor scale for each row cannot be gathered",
        )?;
        a.shape[1] = picks.count;
        Matrix::check_size(a.shape).map_err(|rule| given.refusal(rule))?;
        Ok(Some(Gather { source, picks, checked: 0, progress: 0, picked: *a }))
    }

    /// Moves `a` to the workspace, where the picked rows will be.
    pub fn with_room(self, a: &mut Matrix, mut allocate: impl FnMut(usize) -> u64) -> Gather {
        let [_, rows, columns] = a.shape;
        let scaling = Gather::moved(a);
        *a = a.relocated(a.format.code, &mut allocate);
        a.scales = ScaleArrays {
            address: allocate(scaling.count(rows, columns) * scaling.dtype().size()),
            item_stride: 0,
        };
        let checked = allocate(rows * size_of::<u32>());
        let progress = allocate(PROGRESS_BYTES + rows.div_ceil(COUNTED_ROWS) * size_of::<u32>());
        Gather { checked, progress, picked: *a, ..self }
    }

    /// The scales that belong to rows.
    fn moved(matrix: &Matrix) -> Scaling {
        Some(matrix.format.scaling).filter(|&scaling| scaling != Scaling::Scalar).unwrap_or(Scaling::None)
    }

    /// Checks the picks, and copies their scales.
    pub fn picking(&self) -> Conversion {
        let [_, rows, columns] = self.picked.shape;
        let scaling = Gather::moved(&self.picked);
        let members = PickRows {
            picks: self.picks,
            checked: Address(self.checked),
            progress: Address(self.progress),
            source_rows: self.source.shape[1] as u32,
            rows: rows as u32,
            source_scales: Scales::of(&self.source),
            scales: Scales::of(&self.picked),
            alarm: Alarm(PICKS),
        };
        let kernel = Instance::new("pick", "PickRows", members).of([Argument::Scaling(scaling)]);
        let [_, scales_of_row] = scaling.plain_shape(rows, columns);
        let blocks = rows.div_ceil(PICKING_THREADS) * scales_of_row.max(1);
        Conversion { header: "routing", kernel, blocks, threads: PICKING_THREADS }
    }

    /// Copies the codes after that, for a kernel that does not gather them itself.
    pub fn copying(&self) -> Conversion {
        let members = GatherRows {
            x: Rows::of(&self.source),
            out: Rows::of(&self.picked),
            picks: Address(self.checked),
        };
        let arguments = [Argument::rows(&self.source), Argument::rows(&self.picked)];
        let kernel = Instance::new("gather", "GatherRows", members).of(arguments);
        Conversion { header: "routing", ..Conversion::by_tiles(kernel, &self.picked) }
    }

    /// What a wgmma kernel needs to copy the codes itself, if their rows are made of aligned pieces.
    pub fn in_kernel(&self) -> Option<Gathering> {
        const PIECE_BYTES: usize = 16;
        let Gather { source, picked, .. } = self;
        (source.is_aligned() && source.row_bytes().is_multiple_of(PIECE_BYTES)).then(|| Gathering {
            source: Address(source.values.address),
            picked: Address(picked.values.address),
            picks: Address(self.checked),
            progress: Address(self.progress),
            source_stride: source.values.byte_strides()[1] as u64,
            rows: picked.shape[1] as u32,
            row_bytes: source.row_bytes() as u32,
        })
    }

    pub fn code(&self) -> Code {
        self.source.format.code
    }
}
