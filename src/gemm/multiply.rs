//! The launches of a product, whole or a chunk of rows at a time.

use std::ops::Range;

use kernsmith_codegen::gemm::{Choice, Conversion, Field, Kernel, Matrix, Product, Transfer};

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
    product.cleared().iter().try_for_each(|&(address, bytes)| clear(address, bytes, recorder))?;
    let all = product.rows.clone();
    let given = (!product.is_empty())
        .then(|| product.relocate(choice, |bytes| recorder.allocate(bytes)))
        .transpose()?;
    let [before, _] = product.transfers();
    transfer(before, recorder)?;
    let mut maker = given.map(|given| Maker::prepare(&mut product, choice, given, recorder)).transpose()?;
    let mut make = |rows: &Range<usize>, spared: usize, recorder: &mut Recorder| {
        maker.as_mut().map_or(Ok(()), |maker| maker.make(rows, spared, recorder))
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
        let sums = Memory { dtype: product.value(), address: sums, layout };
        steps::sum(recorder, &sums, 1, &memory(&gradient, [items, 1, n])?)?;
    }
    let [_, after] = product.transfers();
    transfer(after, recorder)
}

/// Makes rows of a product, whose B is ready.
struct Maker<'p, 'a> {
    product: &'p mut Product<'a>,
    choice: Choice,
    /// A as it was given, if it must be moved.
    given_a: Option<Matrix>,
    split: Option<Split<'a>>,
}

/// The product of the parts of `f32`s.
struct Split<'a> {
    parts: Product<'a>,
    choice: Choice,
    /// The address of the word that is set if they cannot stand for those.
    unusual: u64,
}

impl<'p, 'a> Maker<'p, 'a> {
    /// Its operands have been relocated, and those that moved are `given` as they were.
    fn prepare(
        product: &'p mut Product<'a>,
        choice: Choice,
        given: [Option<Matrix>; 2],
        recorder: &mut Recorder,
    ) -> Result<Self> {
        let [given_a, given_b] = given;
        let listing = product.listing(choice).filter(|_| !matches!(choice, Choice::Split(..)));
        listing.iter().chain(&product.gathering(choice)).try_for_each(|launch| recorder.launch(launch))?;
        given_b.map_or(Ok(()), |given| fill(&given, &product.b, recorder))?;

        let mut split = None;
        if let Choice::Split(_, tile) = choice {
            let unusual = recorder.allocate(size_of::<u32>());
            clear(unusual, size_of::<u32>(), recorder)?;
            let parts = product.split(unusual, |bytes| recorder.allocate(bytes));
            recorder.launch(&Conversion::split(&product.b, &parts.b, unusual))?;
            split = Some(Split { parts, choice: Choice::Hopper(tile), unusual });
        }
        Ok(Maker { product, choice, given_a, split })
    }

    fn make(&mut self, rows: &Range<usize>, spared: usize, recorder: &mut Recorder) -> Result<()> {
        let Maker { product, choice, given_a, split } = self;
        given_a.map_or(Ok(()), |given| fill(&given.rows(rows), &product.a.rows(rows), recorder))?;
        if let Some(Split { parts, choice: of_parts, unusual }) = split {
            recorder.launch(&Conversion::split(&product.a.rows(rows), &parts.a.rows(rows), *unusual))?;
            parts.rows = rows.clone();
            parts.spared = spared;
            // The two kernels have tiles of their own, and take turns with one list.
            parts.listing(*of_parts).map_or(Ok(()), |listing| recorder.launch(&listing))?;
            recorder.launch(&Kernel::new(parts, *of_parts))?;
            product.listing(*choice).map_or(Ok(()), |listing| recorder.launch(&listing))?;
        }
        product.rows = rows.clone();
        product.spared = spared;
        recorder.launch(&Kernel::new(product, *choice))
    }
}

fn clear(address: u64, bytes: usize, recorder: &mut Recorder) -> Result<()> {
    let layout = Layout::contiguous([bytes / size_of::<u32>()])?;
    steps::clear(recorder, &Memory { dtype: DType::U32, address, layout })
}

fn transfer(transfers: &[Transfer], recorder: &mut Recorder) -> Result<()> {
    transfers.iter().try_for_each(|&Transfer { dtype, from, to }| {
        let [from, to] = [from, to].map(|(address, layout)| Memory { dtype, address, layout });
        steps::copy_elements(recorder, &from, &to)
    })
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
