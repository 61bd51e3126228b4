//! The launches of expand.cuh and rounding.cuh, which convert the formats that only weights have.

use super::block_format::OCTET;
use super::instance::{Argument, Instance};
use super::members::{Rows, Scales};
use super::operands::Factor;
use super::routing::Indices;
use super::weights::Operand;
use super::{Conversion, Matrix};
use crate::kernel::{Address, Alarm, IndexCheck, Parameter};
use crate::parameters;

const THREADS: usize = 256;

const PICKS: IndexCheck = IndexCheck {
    op: "dequantize",
    operand: "rows",
    rule: "each must be a row of the matrix, or -1 for padding",
};

// The headers explain their members.
parameters! {
    struct ScaledRows { codes: Rows, scales: Scales }

    struct Expand<Source> {
        source: Source,
        y: Rows,
        tensor_scale: Factor,
        is_by_row: u32,
        items: u32,
        source_rows: u32,
        picks: Indices,
        order: Address,
        alarm: Option<Alarm>,
    }

    struct Reorder { x: Rows, y: Rows, items: u32, order: Address }

    struct QuantizeGroups { x: Rows, out: Operand, items: u32 }
}

impl Conversion {
    /// A thread for each `columns` of each row.
    pub(super) fn by_pieces(
        header: &'static str,
        kernel: Instance,
        matrix: &Matrix,
        columns: usize,
    ) -> Conversion {
        let [items, rows, length] = matrix.shape;
        let blocks = (items * rows * length.div_ceil(columns)).div_ceil(THREADS);
        Conversion { header, kernel, blocks, threads: THREADS }
    }

    /// Dequantises any format, and only the rows that are picked if any are.
    pub(super) fn expand(from: &Matrix, to: &Matrix, picks: Option<Indices>) -> Conversion {
        fn instance(source: impl Parameter, from: &Matrix, to: &Matrix, picks: Option<Indices>) -> Instance {
            let members = Expand {
                source,
                y: Rows::of(to),
                tensor_scale: from.tensor_scale.unwrap_or(Factor::ONE),
                is_by_row: from.tensor_scale.is_some_and(|scale| scale.by_row).into(),
                items: to.shape[0] as u32,
                source_rows: from.shape[1] as u32,
                picks: picks.unwrap_or(Indices::NONE),
                order: Address(from.column_order.unwrap_or(0)),
                alarm: picks.map(|_| Alarm(PICKS)),
            };
            Instance::new("expand", "Expand", members)
        }

        let kernel = if from.format.code.is_for_weights() {
            instance(Operand::of(from), from, to, picks).of([Argument::Weights(from.format)])
        } else {
            let format = from.with_scales_if(|scaling| scaling != super::Scaling::Scalar).format;
            let source = ScaledRows { codes: Rows::of(from), scales: Scales::of(from) };
            instance(source, from, to, picks)
                .of([Argument::ScaledRows(format, Argument::has_wide_rows(from))])
        };
        Conversion::by_pieces("expand", kernel.of([Argument::rows(to)]), to, OCTET)
    }

    /// Copies plain codes to a matrix whose columns are reordered, if `to` is one and `from` is not.
    pub fn reorder(from: &Matrix, to: &Matrix) -> Option<Conversion> {
        let order = Address(to.column_order.filter(|_| from.column_order.is_none())?);
        let members = Reorder { x: Rows::of(from), y: Rows::of(to), items: to.shape[0] as u32, order };
        let kernel =
            Instance::new("reorder", "Reorder", members).of([Argument::rows(from), Argument::rows(to)]);
        Some(Conversion::by_pieces("expand", kernel, to, OCTET))
    }

    /// Quantises to integers in groups of this size.
    pub(super) fn round(x: &Matrix, out: &Matrix, size: usize) -> Conversion {
        let members = QuantizeGroups { x: Rows::of(x), out: Operand::of(out), items: x.shape[0] as u32 };
        let arguments = [Argument::rows(x), Argument::Weights(out.format)];
        Conversion::by_pieces(
            "rounding",
            Instance::new("quantize-groups", "QuantizeGroups", members).of(arguments),
            x,
            size,
        )
    }
}
