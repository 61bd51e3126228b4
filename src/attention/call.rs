//! Attention as a family: its options, and the way from its operands to its launches.

use kernsmith::family::{Family, Operand, Place, Recorder, Role, check_operands};
use kernsmith::{Arg, DType, Error, Op, OpError, Precision, Result, Target, catalog};

use super::hopper::Hopper;
use super::kernel::Kernel;
use super::problem::{CHUNK_BYTES, Problem};
use super::score::Score;
use super::{NAME, portable};

const REQUIRED: [(&str, Role); 4] =
    [("q", Role::Read), ("k", Role::Read), ("v", Role::Read), ("out", Role::Write)];
const OPTIONAL: [(&str, Role); 3] =
    [("lengths", Role::Read), ("pages", Role::Read), ("logsumexp", Role::Write)];

/// The options of an attention.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub(super) is_causal: bool,
    pub(super) window: Option<usize>,
    pub(super) scale: Option<f32>,
    pub(super) cache_scales: Option<[f32; 2]>,
    pub(super) score: Option<Op>,
    /// Which of [`OPTIONAL`] follow the required operands. The score op's come last.
    pub(super) has_optional: [bool; 3],
    pub(super) repeated: Option<&'static str>,
}

// SAFETY: `Problem::new` holds the shapes to each other, and a kernel checks each length and page before it follows it.
// It writes each element of its outputs once, and reads only the shares that the launch before it has written.
unsafe impl Family for Call {
    fn name(&self) -> &str {
        NAME
    }

    fn record(&self, args: &[Arg], recorder: &mut Recorder) -> Result<Precision> {
        if let Some(option) = self.repeated {
            return Err(OpError::repeated(NAME, option).into());
        }
        if recorder.limits().target == Target::WEBGPU {
            return Err(Error::unsupported("attention runs on CUDA and on the host, and not on WebGPU"));
        }
        let roles = self.roles();
        if let Some(op) = &self.score {
            let before = roles.len() - Score::operand_names(op).count();
            Score::check(op, args.len().saturating_sub(before))?;
        }
        let operands = check_operands(NAME, args, &roles)?;
        let (required, mut rest) = operands.split_at(REQUIRED.len());
        let optional = self.has_optional.map(|is_given| if is_given { rest.split_off_first() } else { None });

        // The kernels move whole chunks, so any other operand goes through the workspace.
        let [q, k, v, out] = [0, 1, 2, 3].map(|i| Staged::new(&args[i], &required[i], recorder));
        let staged = [q?, k?, v?, out?];
        let problem = Problem::new(self, std::array::from_fn(|i| staged[i].operand(&required[i])), optional)?;
        let score_args = &args[args.len() - rest.len()..];
        let score = self.score.as_ref().map(|op| Score::new(op, score_args)).transpose()?;
        let spliced = score.as_ref().map(|score| score.splice(problem.scores_shape())).transpose()?;

        let [inputs @ .., output] = staged;
        inputs.into_iter().try_for_each(|input| input.copy(Role::Read, recorder))?;
        match Hopper::choose(&problem, recorder.limits()) {
            Some(body) => recorder.launch(&Kernel::new(&problem, spliced.as_ref(), body))?,
            None => portable::record(&problem, spliced.as_ref(), recorder)?,
        }
        output.copy(Role::Write, recorder)?;
        Ok(Precision::of(problem.form.element).accumulating_in(DType::F32))
    }
}

impl Call {
    fn roles(&self) -> Vec<(&str, Role)> {
        let optional = OPTIONAL.into_iter().zip(self.has_optional).filter(|&(_, is_given)| is_given);
        let of_score = self.score.iter().flat_map(Score::operand_names).map(|name| (name, Role::Read));
        REQUIRED.into_iter().chain(optional.map(|(role, _)| role)).chain(of_score).collect()
    }
}

/// An operand and its copy in the workspace, if its rows are not whole chunks.
struct Staged(Option<[Arg<'static>; 2]>);

impl Staged {
    fn new(arg: &Arg, operand: &Operand, recorder: &mut Recorder) -> Result<Staged> {
        let Place::Memory { address, layout } = operand.place else { return Ok(Staged(None)) };
        let is_whole = |elements: isize| elements * operand.dtype.size() as isize % CHUNK_BYTES as isize == 0;
        let mut outer = layout.shape().iter().zip(layout.strides()).rev().skip(1);
        let is_aligned = layout.strides().last() == Some(&1)
            && outer.all(|(&size, &stride)| size == 1 || is_whole(stride))
            && (address + (layout.offset() * operand.dtype.size()) as u64).is_multiple_of(CHUNK_BYTES as u64);
        if layout.is_empty() || is_aligned {
            return Ok(Staged(None));
        }
        Ok(Staged(Some([arg.stand_in(address), recorder.temporary(operand.dtype, layout.shape())?])))
    }

    fn operand<'a>(&'a self, own: &Operand<'a>) -> Operand<'a> {
        self.0.as_ref().map_or(*own, |[_, copy]| copy.operand(own.name, own.role))
    }

    fn copy(self, role: Role, recorder: &mut Recorder) -> Result<()> {
        let Some([own, copy]) = self.0 else { return Ok(()) };
        let from_and_to = if role.writes() { [copy, own] } else { [own, copy] };
        catalog::copy::op().record(&from_and_to, recorder).map(drop)
    }
}
