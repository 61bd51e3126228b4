//! The launches of a product, whole or a chunk of rows at a time.

use std::ops::Range;

use kernsmith_codegen::gemm::{Choice, Conversion, Field, Kernel, Matrix, Product};

use crate::sequence::{Memory, Sequence};
use crate::{DType, Layout, Result};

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
    /// It is called before each chunk and after the last, with the number that have been launched.
    pub between: Option<&'a mut dyn FnMut(usize) -> Result<()>>,
}

impl Chunks<'_> {
    pub const WHOLE: Self = Chunks { list: &[], between: None };

    fn reach(&mut self, launched: usize) -> Result<()> {
        self.between.as_mut().map_or(Ok(()), |between| between(launched))
    }
}

pub(super) fn multiply(
    mut product: Product,
    choice: Choice,
    mut chunks: Chunks,
    sequence: &mut Sequence,
) -> Result<()> {
    for &(address, bytes) in product.cleared() {
        sequence.clear(&(DType::U32, address, Layout::contiguous([bytes / 4])?))?;
    }
    let (is_empty, all) = (product.is_empty(), product.rows.clone());
    product.preparations(choice).filter(|_| !is_empty).try_for_each(|launch| sequence.launch(&launch))?;
    let [a, b] =
        if is_empty { [None; 2] } else { product.relocate(choice, |bytes| sequence.allocate(bytes)) };
    b.map_or(Ok(()), |given| fill(&given, &product.b, sequence))?;

    let mut make = |rows: &Range<usize>, spared: usize, sequence: &mut Sequence| {
        if is_empty {
            return Ok(());
        }
        a.map_or(Ok(()), |given| fill(&given.rows(rows), &product.a.rows(rows), sequence))?;
        (product.rows, product.spared) = (rows.clone(), spared);
        sequence.launch(&Kernel::new(&product, choice, sequence.multiprocessors()))
    };
    if chunks.list.is_empty() {
        if let Choice::Hopper(_) = choice {
            sequence.overlap();
        }
        make(&all, 0, sequence)?;
    }
    for (number, chunk) in chunks.list.iter().enumerate() {
        chunks.reach(number)?;
        for rows in &chunk.rows {
            sequence.separate();
            make(rows, chunk.spared, sequence)?;
        }
    }
    chunks.reach(chunks.list.len())?;

    product
        .quantizing(|bytes| sequence.allocate(bytes))
        .iter()
        .try_for_each(|launch| sequence.launch(launch))?;
    if let Some((sums, gradient)) = product.bias_gradient() {
        let [items, m, n] = product.d.shape;
        let sums = (DType::F32, sums, Layout::contiguous([items, m.div_ceil(16), n])?);
        sequence.sum(&sums, 1, &memory(&gradient, [items, 1, n])?)?;
    }
    Ok(())
}

/// Puts an operand in the room that it was relocated to.
fn fill(given: &Matrix, room: &Matrix, sequence: &mut Sequence) -> Result<()> {
    if given.format.code() != room.format.code() {
        return sequence.launch(&Conversion::decode(given, room));
    }
    let shape = given.stored_shape();
    sequence.copy(&memory(&given.values, shape)?, &memory(&room.values, shape)?)
}

fn memory(field: &Field, shape: [usize; 3]) -> Result<Memory> {
    let (address, layout) = field.layout(shape)?;
    Ok((field.dtype, address, layout))
}
