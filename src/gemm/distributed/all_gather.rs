//! AllGather + GEMM: each rank multiplies the rows of A that it has while the next are on their way.

use kernsmith_codegen::gemm::{self, Side};

use super::collectives::{Collectives, Span, Transfer};
use super::context::Context;
use super::loaded::Loaded;
use super::schedule::{chunk_count, cut};
use crate::gemm::shards::{Axis, check_cut};
use crate::gemm::{Format, Job, Matrix, Scaling, pack_scales, unpack_scales};
use crate::{Arg, DType, Device, OpError, Result, catalog};

pub(super) struct AllGather<'a> {
    device: &'a Device,
    /// All the scales go first, in their plain form, as few layouts can be joined end to end.
    scales: Transfer,
    pack: Option<Loaded<'a>>,
    /// The quantised values that each chunk waits for.
    a_values: Vec<Transfer>,
    product: Loaded<'a>,
}

impl<'a> AllGather<'a> {
    /// Puts this rank's part of A in its place among them all.
    pub fn prepare(mut job: Job<'a>, mut context: Context<'a>) -> Result<AllGather<'a>> {
        let Context { device, ring, options, .. } = context;
        let checked = job.with_operands(|operands| gemm::Matrix::new(operands, Side::A))?;
        let [_, own_rows, k] = checked.shape;
        let [.., stored_k] = checked.stored_shape();
        let format = checked.format;
        let rows = own_rows * ring.size;
        let scaling = format.scaling();
        gemm::Matrix::check_size([1, rows, k])
            .map_err(|rule| OpError::bad_operand("AllGather", "a", rule))?;
        if format.code().is_for_weights() {
            let rule = format!("{format} is a format for weights, which are not gathered");
            return Err(OpError::bad_operand("AllGather", "a", rule).into());
        }
        check_cut("AllGather", format, Axis::Rows, own_rows)?;

        // Each rank has its own scale for the whole matrix, so that becomes a scale for each row.
        let Matrix { format: given_format, values, scales, tensor_scale, .. } = job.take_matrix(Side::A)?;
        let (scales, whole_scale) =
            if scaling == Scaling::Scalar { (None, scales) } else { (scales, tensor_scale) };
        let [own_lines, blocks] = scaling.plain_shape(own_rows, k);
        let dtype = values.dtype();
        let if_any = |part: &Option<Arg>, bytes: usize| if part.is_some() { bytes } else { 0 };
        let [a_values, plain, packed, row_scales] = context.stage([
            rows * stored_k * dtype.size(),
            if_any(&scales, ring.size * own_lines * blocks * scaling.dtype().size()),
            if_any(&scales, scaling.count(rows, k) * scaling.dtype().size()),
            if_any(&whole_scale, rows * size_of::<f32>()),
        ])?;
        // SAFETY: it is the communicator's own, and `launch` orders the transfers against each launch that uses it.
        let view = |span: Span, dtype, shape: &[usize]| unsafe { span.view(device, dtype, shape) };
        let own = |span: Span, dtype, shape: &[usize]| view(span.part(ring.rank, ring.size), dtype, shape);
        let packed = || view(packed, scaling.dtype(), &[scaling.count(rows, k)]);

        catalog::copy::op().run(&mut [values, own(a_values, dtype, &[own_rows, stored_k])?.into()])?;
        let mut a = Matrix { format: given_format, ..view(a_values, dtype, &[rows, stored_k])?.into() };
        let mut pack = None;
        if let Some(scales) = scales {
            unpack_scales(scaling, [own_rows, k], scales, own(plain, scaling.dtype(), &[own_lines, blocks])?)
                .run()?;
            let plain = view(plain, scaling.dtype(), &[ring.size * own_lines, blocks])?;
            pack = Some(pack_scales(scaling, [rows, k], plain, packed()?).load(vec![])?);
            a.scales = Some(packed()?.into());
        }
        if let Some(scale) = whole_scale {
            // The scale may have any number of axes of size 1.
            let ones = scale.layout().map_or(0, |layout| layout.shape().len().saturating_sub(2));
            let shape = [vec![1; ones], vec![own_rows, 1]].concat();
            catalog::copy::op().run(&mut [scale, own(row_scales, DType::F32, &shape)?.into()])?;
            a = a.tensor_scale(view(row_scales, DType::F32, &[rows, 1])?);
            if scaling == Scaling::Scalar {
                a.format = Some(Format::new(format.code(), Scaling::None)?);
            }
        }

        let count = chunk_count(rows, options.chunks.min(ring.size));
        let last_to_come = |unit| ring.chunk_of(ring.distances(unit, own_rows).max().unwrap_or(0), count);
        let gather = |chunk| ring.gather(&[a_values], ring.steps_of(chunk, count).filter(|&step| step > 0));
        let chunks = cut(rows, count, count - 1, options.spared, last_to_come);
        Ok(AllGather {
            device,
            scales: ring.gather(&[plain, row_scales], 1..ring.size),
            pack,
            a_values: (0..count).map(gather).collect(),
            product: job.with_matrix(Side::A, a).load(chunks)?,
        })
    }

    /// # Safety
    /// The staging memory must stay until the transfers have finished or been abandoned.
    pub unsafe fn launch(self, link: &mut dyn Collectives) -> Result<()> {
        let count = self.a_values.len();
        for transfer in [self.scales].into_iter().chain(self.a_values) {
            // SAFETY: the caller vouches for the memory, and no launch writes it from here on.
            unsafe { link.start(self.device, transfer)? };
        }
        link.finish()?;
        self.pack.map_or(Ok(()), |pack| pack.launch(|_| Ok(())))?;
        self.product.launch(|launched| if launched < count { link.finish() } else { Ok(()) })
    }
}
