//! The launches of a product, whole or a chunk of rows at a time.

use std::ops::Range;

use kernsmith_codegen::gemm::{Choice, Conversion, Field, Kernel, Matrix, Product};

use crate::family::Recorder;
use crate::steps::{self, Memory};
use crate::{DType, Layout, Result};

/// A warp sums this many rows for the bias gradient.
const STRIP_ROWS: usize = 16;

/// Rows that are made together, in ranges that suit [`Product::rows`].
#[derive(Debug)]
pub(super) struct Chunk {
    pub rows: Vec<Range<usize>>,
    /// The multiprocessors that are left to another stream meanwhile.
    pub spared: usize,
}

/// How a product is cut up. Each row is in one chunk, and its row of A is not read before that.
pub(super) struct Chunks<'a> {
    pub list: &'a [Chunk],
    /// It gets the number of launches that come before each chunk, and before what follows the last.
    pub starts: Option<&'a mut Vec<usize>>,
}

impl Chunks<'_> {
    pub const WHOLE: Self = Chunks { list: &[], starts: None };

    fn mark(&mut self, recorder: &Recorder) {
        self.starts.iter_mut().for_each(|starts| starts.push(recorder.launches()));
    }
}

pub(super) fn multiply(
    mut product: Product,
    choice: Choice,
    mut chunks: Chunks,
    recorder: &mut Recorder,
) -> Result<()> {
    for &(address, bytes) in product.cleared() {
        let layout = Layout::contiguous([bytes / size_of::<u32>()])?;
        steps::clear(recorder, &Memory { dtype: DType::U32, address, layout })?;
    }
    let is_empty = product.is_empty();
    let all = product.rows.clone();
    product.preparations(choice).filter(|_| !is_empty).try_for_each(|launch| recorder.launch(&launch))?;
    let [a, b] =
        if is_empty { [None; 2] } else { product.relocate(choice, |bytes| recorder.allocate(bytes)) };
    b.map_or(Ok(()), |given| fill(&given, &product.b, recorder))?;

    let mut make = |rows: &Range<usize>, spared: usize, recorder: &mut Recorder| {
        if is_empty {
            return Ok(());
        }
        a.map_or(Ok(()), |given| fill(&given.rows(rows), &product.a.rows(rows), recorder))?;
        product.rows = rows.clone();
        product.spared = spared;
        recorder.launch(&Kernel::new(&product, choice))
    };
    if chunks.list.is_empty() {
        if let Choice::Hopper(_) | Choice::Mixed(_) = choice {
            // Its set-up may overlap even the end of an earlier call.
            recorder.allow_overlap(true);
        }
        make(&all, 0, recorder)?;
    }
    for chunk in chunks.list {
        chunks.mark(recorder);
        for rows in &chunk.rows {
            // It would start at once, on the multiprocessors that the last one spared.
            recorder.allow_overlap(false);
            make(rows, chunk.spared, recorder)?;
        }
    }
    chunks.mark(recorder);

    product
        .quantizing(|bytes| recorder.allocate(bytes))
        .iter()
        .try_for_each(|launch| recorder.launch(launch))?;
    if let Some((sums, gradient)) = product.bias_gradient() {
        let [items, m, n] = product.d.shape;
        let layout = Layout::contiguous([items, m.div_ceil(STRIP_ROWS), n])?;
        steps::sum(
            recorder,
            &Memory { dtype: DType::F32, address: sums, layout },
            1,
            &memory(&gradient, [items, 1, n])?,
        )?;
    }
    Ok(())
}

/// Puts an operand in the room that it was relocated to.
fn fill(given: &Matrix, room: &Matrix, recorder: &mut Recorder) -> Result<()> {
    if given.format.code() != room.format.code() {
        return recorder.launch(&Conversion::decode(given, room));
    }
    if let Some(reordering) = Conversion::reorder(given, room) {
        return recorder.launch(&reordering);
    }
    let shape = given.stored_shape();
    steps::copy_elements(recorder, &memory(&given.values, shape)?, &memory(&room.values, shape)?)
}

fn memory(field: &Field, shape: [usize; 3]) -> Result<Memory> {
    let (address, layout) = field.layout(shape)?;
    Ok(Memory { dtype: field.dtype, address, layout })
}
