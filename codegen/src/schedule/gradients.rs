//! Takes gradients back through a schedule's steps.

use super::{Array, ArrayId, Framing, Kernel, Schedule, Step, Use};
use crate::dtype::DType;
use crate::layout::Shape;
use crate::op::signature::SlotSet;
use crate::op::{Op, OpError};
use crate::rows::Frame;

/// Gradients within gradients multiply the steps.
const MAX_STEPS: usize = 1 << 14;

/// One pass from the last step to the first.
pub(super) struct Backward<'s, 'a> {
    pub schedule: &'s mut Schedule<'a>,
    /// For each array that there was at the start.
    gradients: Vec<Gradient>,
}

/// What is known of one array's gradient.
#[derive(Clone, Default)]
struct Gradient {
    /// Whether the array depends on one that is wanted.
    is_active: bool,
    /// They broadcast to its shape.
    terms: Vec<ArrayId>,
    /// The dtype that is wanted of it, if it can have only one term. Otherwise terms are added up unrounded.
    stored_as: Option<DType>,
}

impl Schedule<'_> {
    /// Adds the steps that give the gradient of each `wanted` array, in its shape and the dtype beside it.
    ///
    /// `seeds` pairs results of the steps from `start` with their gradients.
    pub fn gradients(
        &mut self,
        start: usize,
        seeds: &[(ArrayId, ArrayId)],
        wanted: &[(ArrayId, DType)],
    ) -> Result<Vec<ArrayId>, OpError> {
        let steps = self.steps[start..].to_vec();
        let mut gradients = vec![Gradient::default(); self.arrays.len()];
        let inputs: Vec<ArrayId> = steps.iter().flat_map(Step::inputs).collect();
        for &(array, dtype) in wanted {
            let is_used_once = inputs.iter().filter(|&&input| input == array).count() == 1;
            gradients[array.0] =
                Gradient { is_active: true, terms: vec![], stored_as: is_used_once.then_some(dtype) };
        }
        for step in &steps {
            if step.inputs().iter().any(|input| gradients[input.0].is_active) {
                step.outputs()
                    .iter()
                    .for_each(|&output| gradients[output.0].is_active = self[output].dtype.is_inexact());
            }
        }

        let mut backward = Backward { schedule: self, gradients };
        seeds.iter().for_each(|&(result, gradient)| backward.add(result, gradient));
        for step in steps.iter().rev() {
            backward.step(step)?;
            if backward.schedule.steps.len() > MAX_STEPS {
                return Err(OpError::misuse(
                    "a derivative",
                    format!("it takes more than {MAX_STEPS} kernels"),
                ));
            }
        }
        wanted.iter().map(|&(array, dtype)| backward.result(array, dtype)).collect()
    }

    /// Adds a kernel of an elementwise op, whose type parameters are its inputs' dtypes and then `dtype`.
    /// It runs over the shape `over`, and sums that to `shape`.
    fn apply(
        &mut self,
        op: Basic,
        inputs: &[ArrayId],
        over: &[usize],
        shape: &[usize],
        dtype: DType,
    ) -> Result<ArrayId, OpError> {
        let dtypes: Vec<DType> = inputs.iter().map(|&input| self[input].dtype).collect();
        let is_summed = over.iter().product::<usize>() != shape.iter().product::<usize>();
        let program = op(self.basics).any_program(
            &dtypes,
            SlotSet::default(),
            &[if is_summed { dtype.compute() } else { dtype }],
        )?;
        let result = self.add_array(dtype, shape.iter().copied().collect());
        let aligned = |&array: &ArrayId| Use { array, framing: Framing::Aligned };
        let inputs = inputs.iter().map(aligned).collect();
        self.steps.push(Step::Kernel(Kernel::new(
            program,
            Frame::elementwise(over),
            inputs,
            vec![aligned(&result)],
        )));
        Ok(result)
    }

    /// Each element's row-major position.
    pub(super) fn positions(&mut self, shape: &[usize]) -> Result<ArrayId, OpError> {
        self.apply(|basics| &basics.position, &[], shape, shape, DType::U64)
    }

    /// The array broadcast to a shape, and in the dtype that it is computed in.
    fn widened(&mut self, array: ArrayId, shape: &[usize]) -> Result<ArrayId, OpError> {
        let Array { dtype, shape: own, number } = &self[array];
        if *dtype == dtype.compute() && own[..] == *shape && number.is_none() {
            return Ok(array);
        }
        self.apply(|basics| &basics.cast, &[array], shape, shape, dtype.compute())
    }

    pub(super) fn reshaped(&mut self, source: ArrayId, shape: &[usize]) -> ArrayId {
        if self[source].shape[..] == *shape {
            return source;
        }
        let result = self.add_array(self[source].dtype, shape.iter().copied().collect());
        self.steps.push(Step::Reshape { source, result });
        result
    }
}

type Basic = fn(&super::Basics) -> &Op;

impl<'a> Backward<'_, 'a> {
    pub fn is_active(&self, array: ArrayId) -> bool {
        self.gradients[array.0].is_active
    }

    /// The dtype that a kernel is to store a term of an array's gradient in.
    pub fn term_dtype(&self, array: ArrayId) -> DType {
        self.gradients[array.0].stored_as.unwrap_or(self.schedule[array].dtype.compute())
    }

    pub fn add(&mut self, array: ArrayId, term: ArrayId) {
        if self.is_active(array) {
            self.gradients[array.0].terms.push(term);
        }
    }

    /// An array's whole gradient, if any reaches it. Its last addition is stored in `dtype`.
    fn sum(&mut self, array: ArrayId, dtype: DType) -> Result<Option<ArrayId>, OpError> {
        let shape = self.schedule[array].shape.clone();
        let mut terms = std::mem::take(&mut self.gradients[array.0].terms);
        let Some(mut sum) = terms.pop() else { return Ok(None) };
        while let Some(term) = terms.pop() {
            let stored = if terms.is_empty() { dtype } else { dtype.compute() };
            sum = self.schedule.apply(|basics| &basics.plus, &[sum, term], &shape, &shape, stored)?;
        }
        Ok(Some(sum))
    }

    /// The same, for the step that wrote the array.
    pub fn seed(&mut self, array: ArrayId) -> Result<Option<ArrayId>, OpError> {
        self.sum(array, self.schedule[array].dtype.compute())
    }

    /// The same, as a call's result.
    fn result(&mut self, array: ArrayId, dtype: DType) -> Result<ArrayId, OpError> {
        let sum = self.sum(array, dtype)?.unwrap_or_else(|| self.schedule.add_number(0, dtype.compute()));
        let shape = self.schedule[array].shape.clone();
        let mut steps = self.schedule.steps.iter().rev();
        let is_written =
            steps.any(|step| !matches!(step, Step::Reshape { .. }) && step.outputs().contains(&sum));
        if is_written && self.schedule[sum].dtype == dtype && self.schedule[sum].shape == shape {
            return Ok(sum);
        }
        self.schedule.apply(|basics| &basics.cast, &[sum], &shape, &shape, dtype)
    }

    fn step(&mut self, step: &Step<'a>) -> Result<(), OpError> {
        if let Step::Kernel(kernel) = step {
            return self.kernel(kernel);
        }
        let result = step.outputs()[0];
        let Some(seed) = self.seed(result)? else { return Ok(()) };
        let shape = self.schedule[result].shape.clone();
        let seed = self.schedule.widened(seed, &shape)?;
        match *step {
            Step::Kernel(_) => {}
            Step::Reshape { source, .. } => {
                let term = self.schedule.reshaped(seed, &self.schedule[source].shape.clone());
                self.add(source, term);
            }
            Step::Sort { axis, source, .. } => {
                let positions = self.schedule.add_array(DType::I64, shape);
                self.schedule.steps.push(Step::Sort {
                    gives_positions: true,
                    axis,
                    source,
                    result: positions,
                });
                self.scatter(source, true, axis, vec![[positions, seed]])?;
            }
            Step::Take { is_along, axis, source, indices, .. } => {
                self.scatter(source, is_along, axis, vec![[indices, seed]])?
            }
            Step::Scatter { is_along, axis, ref terms, .. } => {
                for &[indices, values] in terms {
                    let result = self
                        .schedule
                        .add_array(self.schedule[seed].dtype, self.schedule[values].shape.clone());
                    self.schedule.steps.push(Step::Take {
                        is_along,
                        axis: Some(axis),
                        source: seed,
                        indices,
                        result,
                    });
                    self.add(values, result);
                }
            }
        }
        Ok(())
    }

    /// Adds values to an array's gradient, where a take by their indices would read.
    pub fn scatter(
        &mut self,
        array: ArrayId,
        is_along: bool,
        axis: Option<usize>,
        terms: Vec<[ArrayId; 2]>,
    ) -> Result<(), OpError> {
        let shape = self.schedule[array].shape.clone();
        let dtype = self.schedule[array].dtype.compute();
        let read = if axis.is_some() { shape.clone() } else { Shape::from_iter([shape.iter().product()]) };
        let axis = axis.unwrap_or(0);
        // A take along an axis broadcasts its source over the others.
        let mut written = if is_along { self.schedule[terms[0][1]].shape.clone() } else { read.clone() };
        written[axis] = read[axis];

        let mut result = self.schedule.add_array(dtype, written.clone());
        self.schedule.steps.push(Step::Scatter { is_along, axis, terms, result });
        if written != read {
            result = self.schedule.apply(|basics| &basics.cast, &[result], &written, &read, dtype)?;
        }
        let term = self.schedule.reshaped(result, &shape);
        self.add(array, term);
        Ok(())
    }
}
