//! One launch of an op, or of a reduction's first pass, over lists of tensors.
//!
//! Their addresses and sizes are the kernel's parameters, so nothing is uploaded and a graph can capture it.

mod render;

use crate::kernel::{
    Address, Geometry, Launchable, MAX_PARAMETER_BYTES, PARAMETER_ALIGNMENT, Parameter, Parameters,
};
use crate::layout::{Operand, Place, Table, WIDEST_ACCESS};
use crate::op::Program;
use crate::op::signature::Form;
use crate::reduce::Reducer;

const THREADS: usize = 256;
/// The vectors that a thread has on their way, over all its lists.
const VECTORS: usize = 8;
/// A launch counts elements in 32 bits.
const MAX_ELEMENTS: usize = 1 << 31;

/// What is done with each element.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    #[allow(missing_docs)]
    Map(&'a Program),
    /// Each block writes its state to the arrays at these addresses, which have one for each component.
    Fold(Reducer<'a>, &'a [u64]),
}

/// How a kernel gets an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Passing {
    Listed,
    /// A plain number for each entry.
    Numbers,
    ByValue,
    /// One element in memory, for all.
    ByAddress,
    /// Each entry's first index.
    Counted,
}

/// Operands that one kernel can take beside others of the same lists.
pub struct Entry<'a> {
    operands: &'a [Operand<'a>],
    count: usize,
}

impl<'a> Entry<'a> {
    /// For operands that broadcast to `shape`, where `is_listed` tells which have a tensor for each entry.
    ///
    /// `None` unless those are all contiguous and whole or plain numbers, and each of the rest is one element.
    pub fn new(operands: &'a [Operand<'a>], is_listed: &[bool], shape: &[usize]) -> Option<Entry<'a>> {
        let count: usize = shape.iter().product();
        let fits = |(operand, &is_listed): (&Operand, &bool)| match operand.place {
            Place::Memory { layout, .. } if is_listed => layout.len() == count && layout.is_contiguous(),
            Place::Memory { layout, .. } => layout.len() == 1,
            Place::Index { axes, .. } => axes == u8::MAX,
            Place::Value(_) => true,
            _ => !is_listed,
        };
        (count <= MAX_ELEMENTS && operands.iter().zip(is_listed).all(fits))
            .then_some(Entry { operands, count })
    }

    fn passings(&self, is_listed: &'a [bool]) -> impl Iterator<Item = Passing> + Clone + use<'a> {
        self.operands.iter().zip(is_listed).map(|(operand, &is_listed)| match operand.place {
            Place::Memory { .. } if is_listed => Passing::Listed,
            Place::Memory { .. } => Passing::ByAddress,
            Place::Value(_) if is_listed => Passing::Numbers,
            Place::Index { .. } => Passing::Counted,
            _ => Passing::ByValue,
        })
    }
}

impl Passing {
    /// The bytes that it takes for each entry.
    fn entry_size(self, operand: &Operand) -> usize {
        match self {
            Passing::Listed => size_of::<Address>(),
            Passing::Numbers | Passing::Counted => operand.dtype.size(),
            Passing::ByValue | Passing::ByAddress => 0,
        }
    }
}

/// One launch.
#[derive(Clone, Copy)]
pub struct ManyKernel<'a> {
    work: Work<'a>,
    is_listed: &'a [bool],
    /// There is at least one, and none is empty.
    entries: &'a [Entry<'a>],
}

impl<'a> ManyKernel<'a> {
    /// As few launches as take all the entries. None of those may be empty, and their operands must have the same dtypes.
    pub fn cover(work: Work<'a>, is_listed: &'a [bool], mut entries: &'a [Entry<'a>]) -> Vec<ManyKernel<'a>> {
        let mut kernels = vec![];
        while !entries.is_empty() {
            let all = ManyKernel { work, is_listed, entries };
            let is_alike = |entry: &Entry<'a>| entry.passings(is_listed).eq(entries[0].passings(is_listed));
            let candidates = all.ends().zip(entries).take(all.capacity());
            let fitting =
                candidates.take_while(|&(end, entry)| end <= MAX_ELEMENTS && is_alike(entry)).count();
            kernels.push(ManyKernel { entries: &entries[..fitting], ..all });
            entries = &entries[fitting..];
        }
        kernels
    }

    /// The same launch with other addresses for its states.
    #[must_use]
    pub fn doing(self, work: Work<'a>) -> ManyKernel<'a> {
        ManyKernel { work, ..self }
    }

    #[allow(missing_docs)]
    pub fn blocks(&self) -> usize {
        self.ends().last().unwrap_or(0).div_ceil(self.chunk())
    }

    /// The first entry's, which stand for all.
    fn operands(&self) -> impl Iterator<Item = (&'a Operand<'a>, Passing)> + Clone {
        self.entries[0].operands.iter().zip(self.entries[0].passings(self.is_listed))
    }

    fn lists(&self) -> impl Iterator<Item = &'a Operand<'a>> + Clone {
        self.operands().filter(|(_, passing)| *passing == Passing::Listed).map(|(operand, _)| operand)
    }

    fn width(&self) -> usize {
        WIDEST_ACCESS / self.lists().map(|operand| operand.dtype.size()).max().unwrap_or(WIDEST_ACCESS)
    }

    fn unroll(&self) -> usize {
        (VECTORS / self.lists().count().next_power_of_two()).max(1)
    }

    fn chunk(&self) -> usize {
        THREADS * self.width() * self.unroll()
    }

    /// Where each tensor ends, if each starts at a multiple of the chunk.
    fn ends(&self) -> impl Iterator<Item = usize> {
        let chunk = self.chunk();
        self.entries.iter().scan(0, move |end: &mut usize, entry| {
            *end = end.next_multiple_of(chunk) + entry.count;
            Some(*end)
        })
    }

    /// The entries that the parameters have room for.
    fn capacity(&self) -> usize {
        let bytes = |(operand, _): (&Operand, Passing)| match operand.slot().form {
            Form::Table(rank) => Table::type_layout(rank).size().next_multiple_of(PARAMETER_ALIGNMENT),
            _ => PARAMETER_ALIGNMENT,
        };
        let components = if let Work::Fold(reducer, _) = self.work { reducer.state().count() } else { 0 };
        let fixed = self.operands().map(bytes).sum::<usize>() + (1 + 2 * components) * PARAMETER_ALIGNMENT;
        let of_entry = size_of::<u32>()
            + self.operands().map(|(operand, passing)| passing.entry_size(operand)).sum::<usize>();
        (MAX_PARAMETER_BYTES.saturating_sub(fixed) / of_entry).max(1)
    }
}

impl Launchable for ManyKernel<'_> {
    fn geometry(&self) -> Geometry {
        Geometry::new([self.blocks(), 1, 1], [THREADS, 1, 1])
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        let unused = self.capacity() - self.entries.len();
        parameters.push(&(self.entries.len() as u32));
        self.ends().chain(std::iter::repeat_n(0, unused)).for_each(|end| (end as u32).write(parameters));
        for (position, (operand, passing)) in self.operands().enumerate() {
            let size = passing.entry_size(operand);
            if size == 0 {
                operand.put_data(0, parameters);
                continue;
            }
            parameters.next();
            for own in self.entries.iter().map(|entry| entry.operands[position]) {
                match own.place {
                    Place::Memory { .. } => parameters.put_address(own.start(0)),
                    Place::Value(bytes) => parameters.put_bytes(&bytes[..size]),
                    _ => own.start(0).write(parameters),
                }
            }
            parameters.put_bytes(&[0; MAX_PARAMETER_BYTES][..unused * size]);
        }
        if let Work::Fold(reducer, partials) = self.work {
            for ((identity, dtype), &partials) in reducer.identity.iter().zip(reducer.state()).zip(partials) {
                parameters.next();
                parameters.put_bytes(&identity[..dtype.compute().size()]);
                parameters.push(&Address(partials));
            }
        }
    }
}
