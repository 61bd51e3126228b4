//! A sort's launches.
//!
//! If few elements are wanted, rounds of selection first cut each tile down to that many, until one is left. What
//! remains is sorted: on the chip if it fits, and else digit by digit through the workspace.

use kernsmith_codegen::rows::Frame;
use kernsmith_codegen::sort::{DIGIT_BITS, Lines, SortKernel, Step, tile_size};

use crate::catalog::add;
use crate::family::{Family, Operand, Recorder, Role};
use crate::{Arg, DType, Integer, Layout, Result, Row, op};

/// A round of selection must keep at most one in this many elements to repay its launch, if a sort would stay on the chip.
const LEAST_THINNING: usize = 4;
/// The same for longer rows.
const LEAST_LONG_THINNING: usize = 2;

#[op]
fn offsets<T: Integer>(counts: Row<T>) -> Row<T> {
    counts.scan_exclusive(0, add)
}

/// Rows of values and of their positions in the workspace.
struct Records {
    frame: Frame,
    values: Arg<'static>,
    /// None if the caller wants none.
    positions: Option<Arg<'static>>,
}

impl Records {
    fn new(frame: Frame, lines: &Lines, dtype: DType, recorder: &mut Recorder) -> Result<Records> {
        let layout = frame.contiguous_rows()?;
        let mut allocate = |dtype: DType| {
            Arg::described(dtype, layout).stand_in(recorder.allocate(layout.len() * dtype.size()))
        };
        let values = allocate(dtype);
        let positions = lines.outputs[1].map(|_| allocate(lines.position_dtype));
        Ok(Records { frame, values, positions })
    }

    fn operands(&self, role: Role) -> [Option<Operand<'_>>; 2] {
        [Some(&self.values), self.positions.as_ref()].map(|arg| Some(arg?.operand("workspace", role)))
    }

    /// Lends `then` the same lines, read from here.
    fn read<R>(&self, lines: Lines, then: impl FnOnce(Lines) -> R) -> R {
        let [values, positions] = self.operands(Role::Read);
        then(Lines { shape: &self.frame.shape, key: None, inputs: values.as_slice(), positions, ..lines })
    }
}

fn frame_of(lines: &Lines) -> Frame {
    Frame { shape: lines.shape.iter().copied().collect(), axes: lines.axes }
}

/// The values have this dtype, and their keys differ only below `end_bit`.
pub(super) fn record(lines: Lines, dtype: DType, end_bit: usize, recorder: &mut Recorder) -> Result<()> {
    let frame = frame_of(&lines);
    let length = frame.length();
    let tile = tile_size(dtype, lines.position_dtype);
    let whole = SortKernel::new(lines, Step::Whole { end_bit });
    if whole.is_empty() {
        return recorder.list(&whole);
    }
    let most_selected = if length <= tile { length / LEAST_THINNING } else { tile / LEAST_LONG_THINNING };
    if !whole.is_short() && lines.kept <= most_selected {
        let selected = length / tile * lines.kept + (length % tile).min(lines.kept);
        let records = Records::new(frame.with_length(selected), &lines, dtype, recorder)?;
        recorder.launch(&SortKernel::new(
            Lines { outputs: records.operands(Role::Write), ..lines },
            Step::Select,
        ))?;
        return records.read(lines, |lines| record(lines, dtype, end_bit, recorder));
    }
    if length <= tile { recorder.launch(&whole) } else { by_digits(lines, dtype, end_bit, recorder) }
}

fn by_digits(lines: Lines, dtype: DType, end_bit: usize, recorder: &mut Recorder) -> Result<()> {
    let frame = frame_of(&lines);
    let length = frame.length();
    let digits = end_bit.div_ceil(DIGIT_BITS);
    // Each pass but the last writes to one of these, by turns.
    let buffers = (1..digits.min(3)).map(|_| Records::new(frame.clone(), &lines, dtype, recorder));
    let buffers = buffers.collect::<Result<Vec<Records>>>()?;
    let tiles = length.div_ceil(tile_size(dtype, lines.position_dtype));
    let layout = Layout::contiguous([frame.rest().iter().product(), tiles << DIGIT_BITS])?;
    let address = recorder.allocate(layout.len() * lines.position_dtype.size());
    let counts = || Arg::described(lines.position_dtype, layout).stand_in(address);

    for digit in 0..digits {
        let first_bit = digit * DIGIT_BITS;
        let mut pass = |read: Lines| {
            let counted = Lines { positions: None, outputs: [None; 2], ..read };
            recorder.launch(&SortKernel::new(counted, Step::Count { first_bit, counts: address }))?;
            offsets::op().record(&[counts(), counts()], recorder)?;
            let to_buffer =
                || Lines { outputs: buffers[digit % 2].operands(Role::Write), kept: length, ..read };
            let moved = if digit + 1 < digits { to_buffer() } else { read };
            recorder.launch(&SortKernel::new(moved, Step::Distribute { first_bit, offsets: address }))
        };
        match digit.checked_sub(1) {
            None => pass(lines)?,
            Some(previous) => buffers[previous % 2].read(lines, pass)?,
        }
    }
    Ok(())
}
