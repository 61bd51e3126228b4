//! Merges and stacks projections into one weight, with its scales as the kernels read them.

use std::borrow::Cow;

use kernsmith_codegen::gemm::Matrix;

use super::projection::Projection;
use crate::gemm::{Format, Quantized, Scaling};
use crate::{Device, OpError, Result, Tensor};

/// The rows that share a scale under [`Scaling::Block128`].
const BLOCK_ROWS: usize = 128;

/// The weights of a linear layer, or of one for each expert, as a [`Checkpoint`](super::Checkpoint) gives them.
#[derive(Debug)]
#[non_exhaustive]
pub struct Linear {
    /// `[N, K]` or `[E, N, K]`, with exactly the quantised values and the scales that were shipped.
    ///
    /// Merged projections whose tensor scales differ get one for each row, and those that meet within a block of
    /// 128x128 get 1x128 scales. A projection that was not quantised has the format `bf16`, `f16` or `f32`, and no scales.
    pub weight: Quantized,
    /// `[N]` or `[E, N]`.
    pub bias: Option<Tensor<f32>>,
    /// The [tensor scale](crate::gemm::Quantize::tensor_scale) under which to quantise its input to NVFP4. It is the
    /// greatest of its projections', so that none clips more than it was calibrated to. A projection whose
    /// calibration saw only zeros has none.
    pub input_scale: Option<f32>,
}

/// Each expert has a list of projections. Unless they are to be `stacked`, there is one list.
pub(super) fn merged(device: &Device, experts: &[Vec<Projection>], stacked: bool) -> Result<Linear> {
    let model = experts.first().filter(|projections| !projections.is_empty());
    let model = model.ok_or_else(|| OpError::misuse("a checkpoint", "no projection was named"))?;
    experts.iter().try_for_each(|projections| check_alike(projections, model, stacked))?;
    let first = &model[0];
    let all = || experts.iter().flatten();

    let batch = if stacked { Some(experts.len()) } else { first.weight.shape.experts };
    let items = batch.unwrap_or(1);
    let rows = model.iter().map(|projection| projection.weight.shape.rows).sum();
    Matrix::check_size([items, rows, first.weight.shape.columns])
        .map_err(|rule| first.refusal(first.convention.values, rule))?;
    let shape = |each: &[usize]| [batch.as_slice(), each].concat();
    // The parts of one item, and which item of theirs it is.
    let parts = |item: usize| if stacked { (&experts[item], 0) } else { (model, item) };
    let every_part =
        || (0..items).map(parts).flat_map(|(parts, item)| parts.iter().map(move |part| (part, item)));

    let values: Cow<[u8]> = match all().count() {
        1 => first.weight.values[..].into(),
        _ => every_part()
            .map(|(part, item)| part.share(&part.weight.values, item))
            .collect::<Vec<_>>()
            .concat()
            .into(),
    };
    let format = merged_format(model)?;
    let code = format.code();
    let scaling = format.scaling();
    let scales: Vec<u8> =
        (0..items).map(parts).flat_map(|(parts, item)| packed_scales(parts, item, scaling)).collect();
    let is_by_row =
        experts.iter().any(|parts| parts.iter().any(|part| part.tensor_scale != parts[0].tensor_scale));
    let tensor_scale = first.tensor_scale.map(|_| match is_by_row {
        true => {
            let scales = every_part()
                .flat_map(|(part, _)| std::iter::repeat_n(part.tensor_scale, part.weight.shape.rows));
            device.upload(&scales.flatten().collect::<Vec<_>>(), shape(&[rows, 1]))
        }
        false => device.upload(
            &(0..items).filter_map(|item| parts(item).0[0].tensor_scale).collect::<Vec<_>>(),
            [items],
        ),
    });
    let bias = first.bias.as_ref().map(|_| {
        let shares =
            every_part().map(|(part, item)| part.share(part.bias.as_deref().unwrap_or_default(), item));
        device.upload(&shares.collect::<Vec<_>>().concat(), shape(&[rows]))
    });
    let values_shape = shape(&[rows, format.stored_columns(first.weight.shape.columns)]);
    let values = device.upload_bytes(&values, code.dtype(), values_shape)?;
    let scales = device.upload_bytes(&scales, scaling.dtype(), [scales.len() / scaling.dtype().size()])?;
    let tensor_scale = tensor_scale.transpose()?.map(Tensor::into_dyn);
    let greatest_input_scale = all().filter_map(|part| part.input_scale).reduce(f32::max);
    let column_order =
        first.weight.column_order.as_ref().map(|order| device.upload(order, [order.len()])).transpose()?;
    Ok(Linear {
        weight: Quantized { column_order, ..Quantized::from_parts(format, values, scales, tensor_scale) },
        bias: bias.transpose()?,
        input_scale: greatest_input_scale.filter(|&scale| scale > 0.0),
    })
}

impl Projection<'_> {
    /// One expert's share of one of its tensors.
    fn share<'t, T>(&self, whole: &'t [T], item: usize) -> &'t [T] {
        let each = whole.len() / self.weight.shape.items();
        &whole[item * each..][..each]
    }

    fn shape(&self) -> Vec<usize> {
        let shape = self.weight.shape;
        shape.around(&[shape.rows, shape.columns])
    }
}

/// Each projection must fit the first, and have the rows of its counterpart in `model`.
fn check_alike(projections: &[Projection], model: &[Projection], stacked: bool) -> Result<()> {
    if projections.len() != model.len() {
        return Err(OpError::misuse("a checkpoint", "the experts must have as many projections each").into());
    }
    let first = &model[0];
    for (own, counterpart) in projections.iter().zip(model) {
        let experts = first.weight.shape.experts.filter(|_| !stacked);
        let needed =
            [experts.as_slice(), &[counterpart.weight.shape.rows, first.weight.shape.columns]].concat();
        if (own.weight.format, own.shape()) != (first.weight.format, needed.clone()) {
            let found = own.weight.format;
            let format = first.weight.format;
            let reason = format!(
                "holds {found} {:?}, where {format} {needed:?} is needed to join `{}`",
                own.shape(),
                first.name
            );
            return Err(own.refusal(own.convention.values, reason));
        }
        if own.weight.column_order != first.weight.column_order {
            let reason = format!(
                "has another act-order than `{}`, so they cannot be one weight; load each alone",
                first.name
            );
            return Err(own.refusal(own.convention.values, reason));
        }
        for (has, lacks) in [(own, first), (first, own)] {
            let missing = match lacks.convention.tensor_scales {
                _ if has.bias.is_some() && lacks.bias.is_none() => lacks.convention.bias,
                Some([_, input]) if has.input_scale.is_some() && lacks.input_scale.is_none() => input,
                _ => continue,
            };
            return Err(lacks.refusal(missing, format!("is missing, and `{}` has one", has.name)));
        }
    }
    Ok(())
}

fn merged_format(parts: &[Projection]) -> Result<Format> {
    let format = parts[0].weight.format;
    let splits_blocks =
        parts.iter().rev().skip(1).any(|part| !part.weight.shape.rows.is_multiple_of(BLOCK_ROWS));
    let scaling = match format.scaling() {
        Scaling::Block128 if splits_blocks => Scaling::Vec128,
        Scaling::Scalar if parts.len() > 1 => Scaling::Row,
        scaling => scaling,
    };
    Ok(Format::new(format.code(), scaling)?)
}

/// The scales of one batch entry of each part, in cuBLASLt's layout. This is done on the host so that loading needs no
/// kernel.
fn packed_scales(parts: &[Projection], item: usize, scaling: Scaling) -> Vec<u8> {
    if scaling == Scaling::None || scaling.is_row_major() {
        return parts.iter().map(|part| part.share(&part.weight.scales, item)).collect::<Vec<_>>().concat();
    }
    let rows = parts.iter().map(|part| part.weight.shape.rows).sum();
    let columns = parts[0].weight.shape.columns;
    let size = scaling.dtype().size();
    let mut packed = vec![0; scaling.count(rows, columns) * size];
    let line_bytes = scaling.plain_shape(rows, columns)[1] * size;
    let lines = parts.iter().flat_map(|part| {
        let repeats = match part.weight.format.scaling() {
            own if own == scaling => 1,
            Scaling::Block128 => BLOCK_ROWS,
            _ => part.weight.shape.rows,
        };
        let lines = part.share(&part.weight.scales, item).chunks(line_bytes);
        lines.flat_map(move |line| std::iter::repeat_n(line, repeats)).take(part.weight.shape.rows)
    });
    for (line, scales) in lines.enumerate() {
        for (block, scale) in scales.chunks(size).enumerate() {
            let start = scaling.position([rows, columns], line, block) * size;
            packed[start..start + size].copy_from_slice(scale);
        }
    }
    packed
}
