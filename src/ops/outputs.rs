//! What an op would give, for callers that allocate it themselves.

use std::cell::Cell;
use std::sync::Arc;

use super::{Op, operands};
use crate::{Arg, DType, Layout, Result};

type Outputs = Arc<[(DType, Vec<usize>)]>;

/// A call and its outputs, which depend on no number's value and on no address.
struct Described {
    op: Op,
    arguments: Vec<(DType, Option<Layout>)>,
    outputs: Outputs,
}

impl Op {
    /// The dtype and the shape of each `&mut` parameter and then of each result, for a caller that allocates them itself.
    /// The arguments need not be writable, and may be [described](Arg::described).
    pub fn describe_outputs(&self, args: &[Arg]) -> Result<Outputs> {
        // Such callers ask before each call, and often the same again.
        thread_local!(static LAST: Cell<Option<Described>> = const { Cell::new(None) });
        let described = match LAST.try_with(Cell::take) {
            Ok(Some(last)) if last.is_of(self, args) => last,
            _ => Described::new(self, args)?,
        };
        let outputs = described.outputs.clone();
        _ = LAST.try_with(|last| last.set(Some(described)));
        Ok(outputs)
    }
}

impl Described {
    fn new(op: &Op, args: &[Arg]) -> Result<Described> {
        op.check_arity(args, false)?;
        let results = match op.updated_arguments().count() {
            0 => op.results(args)?,
            _ => op.results(&Vec::from_iter(args.iter().map(|arg| arg.stand_in(0))))?,
        };
        let updated =
            op.updated_arguments().map(|own| (args[own].dtype(), operands::shape_of(&args[own]).to_vec()));
        let results = results.into_iter().map(|(dtype, shape)| (dtype, shape.to_vec()));
        Ok(Described {
            op: op.clone(),
            arguments: args.iter().map(|arg| (arg.dtype(), arg.layout().copied())).collect(),
            outputs: updated.chain(results).collect(),
        })
    }

    fn is_of(&self, op: &Op, args: &[Arg]) -> bool {
        let mut pairs = self.arguments.iter().zip(args);
        self.op == *op
            && self.arguments.len() == args.len()
            && pairs.all(|((dtype, layout), arg)| *dtype == arg.dtype() && layout.as_ref() == arg.layout())
    }
}
