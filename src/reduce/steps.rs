//! A reduction's ops, for given dtypes.

use arrayvec::ArrayVec;
use kernsmith_codegen::op::{COMBINES_NUMBERS, Program};
use kernsmith_codegen::reduce::{MAX_COMPONENTS, Reducer};

use super::combine::{Combine, State};
use crate::family::Role;
use crate::ops::operands::{check_operand_count, dtypes};
use crate::{Arg, DType, Op, OpError, Result, Scalar};

/// [`Reducer`] explains the programs.
pub(super) struct Steps<'d> {
    pub map: Option<&'d Program>,
    lift: Option<&'d Program>,
    pub combine: &'d Program,
    finish: Option<&'d Program>,
    identity: ArrayVec<[u8; 16], MAX_COMPONENTS>,
    /// The dtype of the first value that is folded.
    pub element: DType,
    pub results: State,
}

fn result_dtypes(program: &Program) -> State {
    program.results().map(|slot| slot.dtype).take(MAX_COMPONENTS).collect()
}

impl<'d> Steps<'d> {
    pub fn new(map: Option<&'d Op>, rule: &'d Combine, inputs: &[Arg]) -> Result<Steps<'d>> {
        let name = rule.name();
        let map = map.map(|map| map.fused_program(inputs)).transpose()?;
        let elements = element_dtypes(map, rule, &dtypes(name, inputs)?)?;
        // The index and the partial results may join the map's operands.
        check_operand_count(
            name,
            map.map_or(0, |map| map.slots.len() - elements.len()) + 1 + rule.identity.len().max(2),
        )?;

        let mut state: State = elements.iter().map(|&element| rule.promotion.apply(element)).collect();
        state.extend(rule.finds_position.then_some(DType::U64));
        let lift = rule.lift.as_ref().map(|lift| rule.program(lift, &state, &[])).transpose()?;
        let state = lift.map_or(state, result_dtypes);

        let pair: ArrayVec<DType, { 2 * MAX_COMPONENTS }> = state.iter().chain(&state).copied().collect();
        let combine = rule.program(&rule.op, &pair, &state)?;
        if !combine.takes_only_numbers() {
            return Err(OpError::misuse(name, COMBINES_NUMBERS).into());
        }
        if combine.slots.len() != 3 * state.len()
            || combine.results().count() != state.len()
            || combine.slots.iter().any(|slot| slot.role == Role::Update)
        {
            let what = if state.len() == 1 { "elements" } else { "states" };
            let reason = format!("an op to fold with takes two {what} by value, and returns one");
            return Err(OpError::misuse(name, reason).into());
        }

        let finish = rule
            .finish
            .as_ref()
            .map(|finish| rule.program(finish, &[&state[..], &[DType::F64]].concat(), &[]));
        let finish = finish.transpose()?;
        let identity =
            rule.identity.iter().zip(&state).map(|(&given, &dtype)| identity_bytes(rule, given, dtype));
        let identity = identity.collect::<Result<_>>()?;
        let results = if rule.finds_position {
            State::from_iter([DType::I64])
        } else {
            finish.map_or(state, result_dtypes)
        };
        Ok(Steps { map, lift, combine, finish, identity, element: elements[0], results })
    }

    pub fn reducer(&self, divisor: f64) -> Reducer<'_> {
        let Steps { map, lift, combine, finish, .. } = *self;
        Reducer {
            map,
            lift,
            combine,
            identity: &self.identity,
            finish: finish.map(|finish| (finish, divisor)),
        }
    }

    pub fn digests(&self) -> [Option<[u8; 16]>; 4] {
        [self.map, self.lift, Some(self.combine), self.finish].map(|program| Some(program?.digest))
    }
}

/// Of the values that each element brings. There is at least one.
fn element_dtypes(map: Option<&Program>, rule: &Combine, inputs: &[DType]) -> Result<State, OpError> {
    let expected = if rule.lift.is_some() || rule.finds_position { 1 } else { rule.identity.len() };
    let fits = match map {
        Some(map) => {
            map.results().count() == expected && map.slots.iter().all(|slot| slot.role != Role::Update)
        }
        None => inputs.len() == 1 && expected == 1,
    };
    let reason = match expected {
        1..=MAX_COMPONENTS if fits => {
            return Ok(map.map_or_else(|| inputs.iter().copied().collect(), result_dtypes));
        }
        1 => "it folds one tensor, or an op with one result and no `&mut` parameter".to_owned(),
        2..=MAX_COMPONENTS => format!(
            "it has {expected} identities, so it folds an op with {expected} results and no `&mut` parameter"
        ),
        _ => format!("a state has 1 to {MAX_COMPONENTS} components"),
    };
    Err(OpError::misuse(rule.name(), reason))
}

fn identity_bytes(rule: &Combine, given: Scalar, dtype: DType) -> Result<[u8; 16]> {
    // Wrapped, it would be another number, which could change the result.
    if let Some(value) = given.integer() {
        OpError::check_range(value, dtype)?;
    }
    // No infinity casts to false, which is the least bool.
    let is_least_bool = dtype == DType::Bool && rule.needs_elements && given.cast(DType::U8).bytes()[0] == 0;
    Ok(*if is_least_bool { false.into() } else { given.cast(dtype.compute()) }.bytes())
}
