//! Takes gradients back through folds and scans.
//!
//! Along a scan, the gradient that passes each element is an affine function of the one that reaches it. Those functions
//! compose, so a scan the other way finds all the gradients, whatever op combines the states.

use std::cell::RefCell;

use super::reverse::inner_product;
use super::symbol::Symbol;
use super::{Deriver, Input, Target, operands};
use crate::dtype::DType;
use crate::ir::graph::{Action, Builder, Combiner};
use crate::ir::{FunctionId, Sweep};
use crate::op::OpError;
use crate::op::signature::SlotSet;

type Gradients<'g> = Vec<Option<Symbol<'g>>>;

/// `states` is followed by its identity.
fn sweep_by<'g>(sweep: Sweep, combine: FunctionId, states: &[Symbol<'g>]) -> Vec<Symbol<'g>> {
    let dtypes: Vec<DType> = states[..states.len() / 2].iter().map(|field| field.dtype()).collect();
    states[0].step(Action::Sweep(sweep, Combiner::Function(combine)), states, &dtypes)
}

impl Deriver<'_> {
    /// A sum along the row.
    pub(super) fn sum<'g>(&mut self, sweep: Sweep, x: Symbol<'g>) -> Result<Symbol<'g>, OpError> {
        let inputs = [Input::number(x.dtype()); 2];
        let addition = self.once(format!("add {}", x.dtype()), |deriver| {
            deriver.define("add", &inputs, SlotSet::default(), |_, terms| Ok(vec![terms[0] + terms[1]]))
        })?;
        Ok(sweep_by(sweep, addition, &[x, x.constant(0.0)])[0])
    }

    /// Whether a function adds two states, field by field.
    pub(super) fn is_addition(&self, combine: FunctionId) -> Result<bool, OpError> {
        let builder = RefCell::new(Builder::new(SlotSet::default()));
        let fields = operands(&builder, &Input::all_of(&self.module[combine]));
        let results = self.call(combine, &fields, fields[0].boolean(true))?;
        let (first, second) = fields.split_at(results.len());
        let mut sums = first.iter().zip(second).zip(results);
        Ok(sums.all(|((&a, &b), result)| [(a + b).id, (b + a).id].contains(&result.id)))
    }

    /// The gradient of each field of the elements' states, where those are added.
    pub(super) fn through_sum<'g>(
        &mut self,
        sweep: Sweep,
        gradients: &[Option<Symbol<'g>>],
    ) -> Result<Gradients<'g>, OpError> {
        let Sweep::Scan { exclusive, reversed } = sweep else { return Ok(gradients.to_vec()) };
        let backwards = Sweep::Scan { exclusive, reversed: !reversed };
        gradients.iter().map(|gradient| gradient.map(|own| self.sum(backwards, own)).transpose()).collect()
    }

    /// The same for any op. The `inputs` are each element's state, and the identity.
    pub(super) fn through_sweep<'g>(
        &mut self,
        sweep: Sweep,
        combine: FunctionId,
        inputs: &[Symbol<'g>],
        gradients: &[Option<Symbol<'g>>],
    ) -> Result<Gradients<'g>, OpError> {
        let own = &inputs[..gradients.len()];
        let (exclusive, reversed) = match sweep {
            Sweep::Scan { exclusive, reversed } => (exclusive, reversed),
            _ => (false, false),
        };
        let before = sweep_by(Sweep::Scan { exclusive: true, reversed }, combine, inputs);
        let link = Link::new(self, combine, &before, own, reversed)?;

        let or_zero = |&field: &usize| gradients[field].unwrap_or(own[field].constant(0.0));
        let mut given = link.to_vector(&Vec::from_iter(link.floats.iter().map(or_zero)));
        if !sweep.is_scan() {
            // A fold is the end of a scan.
            let [position, length] =
                [Action::Position, Action::Length].map(|action| own[0].step(action, &[], &[DType::U64])[0]);
            given.iter_mut().for_each(|part| *part = part.only_if((position + 1.0).equals(length)));
        }

        // Each element's function, as a matrix by columns and then an offset.
        let size = given.len();
        let unit =
            |column: usize| Vec::from_iter((0..size).map(|row| given[0].constant(f64::from(row == column))));
        let mut functions = vec![];
        for column in 0..size {
            functions.extend(link.to_vector(&link.pull(self, &unit(column))?[0]));
        }
        functions.extend(if exclusive {
            given.clone()
        } else {
            link.to_vector(&link.pull(self, &given)?[0])
        });
        functions.extend((0..=size).flat_map(unit));
        let compose = self.composition(size, given[0].dtype(), reversed)?;
        let composed = sweep_by(Sweep::Scan { exclusive: true, reversed: !reversed }, compose, &functions);

        let mut reaching = composed[size * size..].to_vec();
        if !exclusive {
            reaching.iter_mut().zip(&given).for_each(|(part, &own)| *part = *part + own);
        }
        let [_, of_own] = link.pull(self, &reaching)?;
        let mut of_fields = vec![None; own.len()];
        for (&field, gradient) in link.floats.iter().zip(of_own) {
            of_fields[field] = Some(gradient.vanishing_with(&reaching));
        }
        Ok(of_fields)
    }

    /// The function that joins two affine functions of this size. It applies the second first, unless it is `reversed`.
    fn composition(&mut self, size: usize, dtype: DType, reversed: bool) -> Result<FunctionId, OpError> {
        let fields = size * (size + 1);
        self.once(format!("compose {size} {dtype} {reversed}"), |deriver| {
            deriver.define(
                "compose",
                &vec![Input::number(dtype); 2 * fields],
                SlotSet::default(),
                |_, both| {
                    let (first, second) = both.split_at(fields);
                    let (outer, inner) = if reversed { (second, first) } else { (first, second) };
                    let entry = |field: usize| {
                        let (column, row) = (field / size, field % size);
                        let pairs = (0..size).map(|k| (inner[column * size + k], outer[k * size + row]));
                        let product = inner_product(pairs, both[0]);
                        if column == size { product + outer[field] } else { product }
                    };
                    Ok((0..fields).map(entry).collect())
                },
            )
        })
    }
}

/// The step of a scan that combines an element's state with those before it.
struct Link<'g> {
    /// The derivative of the op, by all its floats.
    pullback: FunctionId,
    arguments: Vec<Symbol<'g>>,
    is_reversed: bool,
    /// The fields that can have a gradient.
    floats: Vec<usize>,
    /// The widest of their parts' dtypes.
    dtype: DType,
}

impl<'g> Link<'g> {
    fn new(
        deriver: &mut Deriver,
        combine: FunctionId,
        before: &[Symbol<'g>],
        own: &[Symbol<'g>],
        is_reversed: bool,
    ) -> Result<Link<'g>, OpError> {
        let are_floats: Vec<bool> = own.iter().map(|field| field.dtype().is_inexact()).collect();
        let floats: Vec<usize> = (0..own.len()).filter(|&field| are_floats[field]).collect();
        let of_both = floats.iter().copied().chain(floats.iter().map(|field| own.len() + field)).collect();
        let pullback = deriver.once(format!("pull back {combine:?}"), |deriver| {
            let derived =
                deriver.derive(combine, SlotSet::default(), &are_floats, &Target::Numbers(of_both))?;
            derived
                .map(|(function, _)| function)
                .ok_or_else(|| deriver.refusal("a state has no float".to_owned()))
        })?;
        let parts = floats.iter().map(|&field| own[field].dtype().real_part());
        let dtype = parts.max_by_key(|dtype| dtype.size()).unwrap_or(DType::F32);
        let arguments = if is_reversed { [own, before].concat() } else { [before, own].concat() };
        Ok(Link { pullback, arguments, is_reversed, floats, dtype })
    }

    /// The real numbers of a gradient for each float.
    fn to_vector(&self, fields: &[Symbol<'g>]) -> Vec<Symbol<'g>> {
        fields.iter().flat_map(|field| field.parts()).map(|part| part.cast(self.dtype)).collect()
    }

    /// From the combined state's gradient as a vector, those of the floats of the earlier state and of the element's.
    fn pull(&self, deriver: &Deriver, vector: &[Symbol<'g>]) -> Result<[Vec<Symbol<'g>>; 2], OpError> {
        let mut arguments = self.arguments.clone();
        let mut rest = vector;
        for &field in &self.floats {
            let like = self.arguments[field];
            let parts;
            (parts, rest) = rest.split_at(like.units().len());
            arguments.push(like.with_parts(parts));
        }
        let mut first = deriver.call(self.pullback, &arguments, vector[0].boolean(true))?;
        let second = first.split_off(self.floats.len());
        Ok(if self.is_reversed { [second, first] } else { [first, second] })
    }
}
