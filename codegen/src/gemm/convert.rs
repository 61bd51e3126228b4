//! The kernels that quantise, dequantise and move scales.

use std::fmt;
use std::hash::{Hash, Hasher};

use arrayvec::ArrayVec;
use serde_json::json;

use super::instance::{Argument, Instance};
use super::members::{Rows, Scales};
use super::operands::Factor;
use super::routing::Indices;
use super::{Code, Format, Matrix, Operands, Part, Scaling, Side, weights};
use crate::kernel::{Address, Geometry, Launchable, Parameters, Source, Spec, render};
use crate::op::OpError;
use crate::parameters;

/// As convert.cuh has them.
const TILE_SIDE: usize = 128;
const TILE_THREADS: usize = 256;
const MAX_ROW_THREADS: usize = 512;
/// The blocks that measure a batch. Every block of the next kernel reads what they found.
const MEASURING_BLOCKS: usize = 512;

// The kernels of convert.cuh, which explains their members.
parameters! {
    struct Measure { x: Rows, partial: Address, parts: u32 }

    struct QuantizeTiles {
        x: Rows,
        codes: Rows,
        scales: Scales,
        partial: Address,
        parts: u32,
        given: Factor,
        kept: Address,
    }

    struct QuantizeRows { x: Rows, codes: Rows, scales: Scales }

    struct Dequantize { codes: Rows, y: Rows, scales: Scales, tensor_scale: Factor }

    struct MoveScales {
        plain: Address,
        item_stride: i64,
        line_stride: i64,
        block_stride: i64,
        scales: Scales,
        items: u64,
    }
}

/// One launch.
pub struct Conversion {
    /// Of the file that has the kernel.
    pub(super) header: &'static str,
    pub(super) kernel: Instance,
    pub(super) blocks: usize,
    pub(super) threads: usize,
}

fn tiles_of_item(matrix: &Matrix) -> usize {
    matrix.shape[1].div_ceil(TILE_SIDE) * matrix.shape[2].div_ceil(TILE_SIDE)
}

/// The two sides of a conversion, which must have one shape but for the rows that are picked. The `plain` one has no scales.
fn sides(operands: &Operands, plain: Side, picks: Option<Indices>) -> Result<(Matrix, Matrix), OpError> {
    let from = Matrix::new(operands, Side::A)?;
    let to = Matrix::new(operands, Side::D)?;
    let unscaled = if plain == Side::A { &from } else { &to };
    for (side, matrix) in [(Side::A, &from), (Side::D, &to)] {
        let code = matrix.format.code;
        if let (Code::F64 | Code::I32, Some(values)) = (code, operands.get(Part::Values(side))) {
            return Err(values.refusal(format_args!("is {}, which is never quantised; cast it", code.name())));
        }
    }
    let is_plain = unscaled.format.code.bits() >= 16 && unscaled.tensor_scale.is_none();
    operands.require(is_plain, "the unquantised matrix must be f32, bf16 or f16, with no scale")?;
    let batch =
        |side| Some(operands.get(Part::Values(side))?.layout().ok()?.shape().split_last_chunk::<2>()?.0);
    if let (Some(given), Some(out)) = (batch(Side::A), batch(Side::D))
        && given.len().max(out.len()) > 1
        && given != out
    {
        return Err(OpError::bad_operand(
            operands.call,
            "out",
            format!("has the batch {out:?}, where {given:?} is needed"),
        ));
    }
    let mut needed = from;
    needed.shape[1] = picks.map_or(from.shape[1], |picks| picks.count);
    if needed.shape != to.shape {
        let rule = format!("holds {:?} codes, where {:?} are needed", to.given_shape(), needed.given_shape());
        return Err(OpError::bad_operand(operands.call, "out", rule));
    }
    Ok((from, to))
}

impl Conversion {
    fn new(kernel: Instance, blocks: usize, threads: usize) -> Conversion {
        Conversion { header: "convert", kernel, blocks, threads }
    }

    pub(super) fn by_tiles(kernel: Instance, matrix: &Matrix) -> Conversion {
        Conversion::new(kernel, matrix.shape[0] * tiles_of_item(matrix), TILE_THREADS)
    }

    /// Checks a call that quantises. `allocate` gives the address of some bytes of workspace.
    pub fn quantize(
        operands: &Operands,
        floor: bool,
        allocate: impl FnOnce(usize) -> u64,
    ) -> Result<ArrayVec<Conversion, 2>, OpError> {
        let (x, out, given) = Conversion::check_quantize(operands, floor)?;
        Ok(Conversion::encode(&x, &out, given, floor, allocate))
    }

    /// The two sides, and the tensor scale if that is given.
    pub(super) fn check_quantize(
        operands: &Operands,
        floor: bool,
    ) -> Result<(Matrix, Matrix, Option<Factor>), OpError> {
        let (x, out) = sides(operands, Side::A, None)?;
        let scaling = out.format.scaling;
        let [items, rows, _] = x.shape;
        let given = operands.factor(Part::StaticScale, items)?;
        let is_read_only = match scaling {
            Scaling::Groups(grouping) => grouping.is_reordered(),
            _ => out.format.code.is_for_weights(),
        };
        operands.require(
            !is_read_only,
            "K-quants, reordered columns and an author's blocks can be read, but not made",
        )?;
        operands.require(
            scaling != Scaling::None,
            "the output's format has no scales; `cast` converts without any",
        )?;
        operands.require(!floor || scaling == Scaling::Mx, "only MX scales have a floor rule")?;
        operands.require(
            matches!(scaling, Scaling::Scalar | Scaling::Nv) || given.or(out.tensor_scale).is_none(),
            "only scalar scaling and NVFP4 quantise under a tensor scale",
        )?;
        operands.require(
            out.format.code != Code::E2M1 || scaling == Scaling::Nv || given.is_none(),
            "FP4 has no NaN, so a given scalar scale would hide one; use NVFP4",
        )?;
        let is_usable = given.is_none_or(|scale| scale.value.is_normal() && scale.value > 0.0);
        operands.require(is_usable, "a tensor scale must be a positive, normal number")?;
        operands.require(
            scaling != Scaling::Nv || given.or(out.tensor_scale).is_some(),
            "an NVFP4 output needs a `tensor_scale` to hold the one that is measured, unless one is given",
        )?;
        operands.require(
            scaling != Scaling::Row || items * rows <= i32::MAX as usize,
            "a batch may have 2^31 rows",
        )?;
        Ok((x, out, given))
    }

    /// Quantises `x` under a `given` scalar or tensor scale, or else under a measured one if `out` has a place for it.
    pub(super) fn encode(
        x: &Matrix,
        out: &Matrix,
        given: Option<Factor>,
        floor: bool,
        allocate: impl FnOnce(usize) -> u64,
    ) -> ArrayVec<Conversion, 2> {
        let scaling = out.format.scaling;
        let [items, rows, columns] = x.shape;
        let mut launches = ArrayVec::new();
        if let Scaling::Groups(grouping) = scaling {
            launches.push(Conversion::round(x, out, grouping.size()));
            return launches;
        }
        if scaling == Scaling::Row {
            let members = QuantizeRows { x: Rows::of(x), codes: Rows::of(out), scales: Scales::of(out) };
            let kernel = Instance::new("quantize-rows", "QuantizeRows", members)
                .of([Argument::rows(x), Argument::rows(out)]);
            let threads = columns.div_ceil(32).next_power_of_two().clamp(32, MAX_ROW_THREADS);
            launches.push(Conversion::new(kernel, items * rows, threads));
            return launches;
        }

        let mut partial = Address::NULL;
        let mut parts = 0;
        if out.tensor_scale.is_some() && given.is_none() {
            parts = tiles_of_item(x).min(MEASURING_BLOCKS.div_ceil(items.max(1)));
            partial = Address(allocate(items * parts * size_of::<f32>()));
            // FP4 has no NaN, so with no blocks only the scale can show one.
            let only_finite = scaling == Scaling::Nv || out.format.code != Code::E2M1;
            let label = if only_finite { "measure" } else { "measure-all" };
            let members = Measure { x: Rows::of(x), partial, parts: parts as u32 };
            let kernel =
                Instance::new(label, "Measure", members).of([Argument::rows(x), Argument::Flag(only_finite)]);
            launches.push(Conversion::new(kernel, items * parts, TILE_THREADS));
        }
        let members = QuantizeTiles {
            x: Rows::of(x),
            codes: Rows::of(out),
            scales: Scales::of(out),
            partial,
            parts: parts as u32,
            given: given.unwrap_or(Factor::ONE),
            kept: out.tensor_scale.map_or(Address::NULL, |kept| Address(kept.address)),
        };
        let arguments =
            [Argument::rows(x), Argument::rows(out), Argument::Scaling(scaling), Argument::Flag(floor)];
        let label = if floor { "quantize-floor" } else { "quantize" };
        let kernel = Instance::new(label, "QuantizeTiles", members).of(arguments);
        launches.push(Conversion::by_tiles(kernel, x));
        launches
    }

    /// Checks a call that dequantises.
    pub fn dequantize(operands: &Operands) -> Result<Conversion, OpError> {
        let picks = operands.get(Part::Picks).map(Indices::new).transpose()?;
        let (from, to) = sides(operands, Side::D, picks)?;
        Ok(if picks.is_some() {
            Conversion::expand(&from, &to, picks)
        } else {
            Conversion::decode(&from, &to)
        })
    }

    /// Writes codes times their scales as other codes, of the same shape.
    pub fn decode(from: &Matrix, to: &Matrix) -> Conversion {
        if from.format.code.is_for_weights() {
            return Conversion::expand(from, to, None);
        }
        let scaling =
            if from.format.scaling == Scaling::Scalar { Scaling::None } else { from.format.scaling };
        let by_row = from.tensor_scale.is_some_and(|scale| scale.by_row);
        let balances = from.tensor_scale.is_some() && !matches!(scaling, Scaling::None | Scaling::Nv);
        let label = match (by_row, balances) {
            (true, _) => "dequantize-by-row",
            (false, true) => "dequantize-scaled",
            (false, false) => "dequantize",
        };
        let members = Dequantize {
            codes: Rows::of(from),
            y: Rows::of(to),
            scales: Scales::of(from),
            tensor_scale: from.tensor_scale.unwrap_or(Factor::ONE),
        };
        let arguments = [
            Argument::rows(from),
            Argument::rows(to),
            Argument::Scaling(scaling),
            Argument::Flag(by_row),
            Argument::Flag(balances),
        ];
        Conversion::by_tiles(Instance::new(label, "Dequantize", members).of(arguments), from)
    }

    /// Checks a call that moves the scales of `[rows, columns]` matrices to cuBLASLt's layout, or from it.
    pub fn move_scales(
        operands: &Operands,
        scaling: Scaling,
        [rows, columns]: [usize; 2],
        packs: bool,
    ) -> Result<Conversion, OpError> {
        let [plain, packed] = if packs { [Side::A, Side::D] } else { [Side::D, Side::A] }
            .map(|side| operands.get(Part::Scales(side)));
        let (Some(plain), Some(packed)) = (plain, packed) else {
            return Err(OpError::misuse(operands.call, "the scales are missing"));
        };
        operands.require(scaling != Scaling::None, "there are no scales to move")?;
        operands
            .require(!scaling.is_row_major(), "the scales of integers lie in their plain shape already")?;
        let items = if let [items, _, _] = *plain.layout()?.shape() { items } else { 1 };
        let shape = [items, rows, columns];
        let [lines, blocks] = scaling.plain_shape(rows, columns);
        Matrix::check_size(shape).map_err(|rule| plain.refusal(rule))?;
        plain.check_dtype(scaling.dtype())?;
        let values = plain.whole_field([items, lines, blocks])?;
        let scales = Matrix::check_scales(packed, scaling, shape)?;
        let matrix = Matrix {
            format: Format { scaling, ..Format::FP8 },
            shape,
            batched: true,
            values,
            scales,
            tensor_scale: None,
            column_order: None,
        };
        let [item_stride, line_stride, block_stride] = values.byte_strides();
        let members = MoveScales {
            plain: Address(values.address),
            item_stride,
            line_stride,
            block_stride,
            scales: Scales::of(&matrix),
            items: items as u64,
        };
        let label = if packs { "pack-scales" } else { "unpack-scales" };
        let kernel = Instance::new(label, "MoveScales", members)
            .of([Argument::Scaling(scaling), Argument::Flag(packs)]);
        Ok(Conversion::new(
            kernel,
            (items * scaling.count(rows, columns)).div_ceil(TILE_THREADS),
            TILE_THREADS,
        ))
    }
}

impl Launchable for Conversion {
    const AWAITS_PREVIOUS: bool = true;

    fn geometry(&self) -> Geometry {
        Geometry::new([self.blocks, 1, 1], [self.threads, 1, 1])
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        self.kernel.put(parameters);
    }
}

impl Spec for Conversion {
    const FAMILY: &'static str = "convert";

    fn render(&self) -> Result<Source, OpError> {
        let entry = self.kernel.label.replace('-', "_");
        let format = self.kernel.arguments.iter().find_map(|argument| match argument {
            Argument::Weights(format) => Some(*format),
            _ => None,
        });
        let variables = json!({
            "decoder": format.map(weights::decoder).transpose()?.unwrap_or_default(),
            "entry": entry,
            "header": self.header,
            "kernel": self.kernel.declaration(),
            "assertions": self.kernel.assertions("Kernel"),
        });
        Ok(Source::new(entry, render(Self::FAMILY, kernsmith_templates::CONVERT, &variables)?, vec![]))
    }
}

impl Hash for Conversion {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kernel.hash(state);
    }
}

impl fmt::Display for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kernel.fmt(f)
    }
}
