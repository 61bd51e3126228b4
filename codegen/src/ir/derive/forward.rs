//! Forward mode: rewrites a function so that each variable carries its tangent along, through any loop or branch.

use super::{Deriver, Input};
use crate::dtype::DType;
use crate::ir::graph::Action;
use crate::ir::{Body, ExpressionId, Function, FunctionId, Operation, Parameter, Statement, VariableId};
use crate::op::OpError;
use crate::op::signature::Form;
use crate::value::Exact;

impl Deriver<'_> {
    /// The tangent function of one with statements.
    pub(super) fn forward(&mut self, primal: FunctionId, are_active: &[bool]) -> Result<FunctionId, OpError> {
        let primal = self.module[primal].clone();
        let mut active = vec![false; primal.variables.len()];
        for (parameter, &is_active) in primal.parameters.iter().zip(are_active) {
            active[parameter.variable.0] = is_active;
        }
        // An assignment late in a loop makes earlier uses active, so it starts again until it finds no more.
        loop {
            let (function, found) = Forward::rewrite(self, &primal, &active, are_active)?;
            if found == active {
                return Ok(self.push(&format!("{}_tangent", primal.op_name()), function));
            }
            active = found;
        }
    }
}

/// A value, and what stands for its tangent. That is nothing if it is not active.
#[derive(Clone)]
struct Dual {
    value: ExpressionId,
    tangent: Vec<ExpressionId>,
}

struct Forward<'f, 'a> {
    deriver: &'f mut Deriver<'a>,
    primal: &'f Function,
    /// It starts with all the variables and expressions of `primal`.
    function: Function,
    /// For each of those variables.
    tangents: Vec<Vec<VariableId>>,
    /// Those that have been given a tangent, or should be.
    active: Vec<bool>,
    statements: Vec<Statement>,
}

impl Forward<'_, '_> {
    /// The function with tangents for the `active` variables, and the variables that prove to need one.
    fn rewrite(
        deriver: &mut Deriver,
        primal: &Function,
        active: &[bool],
        active_parameters: &[bool],
    ) -> Result<(Function, Vec<bool>), OpError> {
        let mut function = primal.clone();
        let mut tangents = vec![];
        for (variable, &is_active) in primal.variables.iter().zip(active) {
            let input = Input { form: variable.form, ..Input::number(variable.dtype) };
            let inputs = if is_active { input.tangent() } else { vec![] };
            tangents.push(Vec::from_iter(
                inputs.iter().map(|own| function.add_variable(own.dtype, own.form, true)),
            ));
        }

        let mut statements = vec![];
        for (&Parameter { variable, by_reference }, &is_given) in
            primal.parameters.iter().zip(active_parameters)
        {
            for &variable in &tangents[variable.0] {
                match is_given {
                    true => function.parameters.push(Parameter { variable, by_reference }),
                    false => statements.push(Statement::Declare { variable, value: None }),
                }
            }
        }
        function.results.extend(primal.results.iter().filter(|dtype| dtype.is_inexact()));

        let mut forward =
            Forward { deriver, primal, function, tangents, active: active.to_vec(), statements };
        if let Body::Statements(statements) = &primal.body {
            statements.iter().try_for_each(|statement| forward.statement(statement))?;
        }
        let Forward { function, active, statements, .. } = forward;
        Ok((Function { body: Body::Statements(statements), ..function }, active))
    }

    /// What `write` adds, as a list of its own.
    fn block(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<(), OpError>,
    ) -> Result<Vec<Statement>, OpError> {
        let start = self.statements.len();
        write(self)?;
        Ok(self.statements.split_off(start))
    }

    fn rewritten(&mut self, statements: &[Statement]) -> Result<Vec<Statement>, OpError> {
        self.block(|forward| statements.iter().try_for_each(|statement| forward.statement(statement)))
    }

    fn statement(&mut self, statement: &Statement) -> Result<(), OpError> {
        match *statement {
            Statement::Declare { variable, value } => {
                let value = value.map(|value| self.expression(value)).transpose()?;
                self.set(variable, value, |variable, value| Statement::Declare {
                    variable,
                    value: Some(value),
                });
            }
            Statement::Assign { variable, value } => {
                let value = self.expression(value)?;
                self.set(variable, Some(value), |variable, value| Statement::Assign { variable, value });
            }
            Statement::Call { callee, ref arguments, ref results } => {
                for (&variable, value) in results.iter().zip(self.call(callee, arguments)?) {
                    self.set(variable, Some(value), |variable, value| Statement::Declare {
                        variable,
                        value: Some(value),
                    });
                }
            }
            Statement::If { condition, ref then, ref otherwise } => {
                let then = self.rewritten(then)?;
                let otherwise = self.rewritten(otherwise)?;
                self.statements.push(Statement::If { condition, then, otherwise });
            }
            Statement::For { counter, range, ref body } => {
                let body = self.rewritten(body)?;
                self.statements.push(Statement::For { counter, range, body });
            }
            Statement::Return(ref values) => {
                let duals = self.expressions(values)?;
                let mut returned: Vec<ExpressionId> = duals.iter().map(|dual| dual.value).collect();
                for (dual, dtype) in duals.iter().zip(&self.primal.results) {
                    if dtype.is_inexact() {
                        returned.push(self.tangent_or_zero(dual));
                    }
                }
                self.statements.push(Statement::Return(returned));
            }
            Statement::Break | Statement::Continue | Statement::Row { .. } => {
                self.statements.push(statement.clone())
            }
        }
        Ok(())
    }

    /// Gives a variable and its tangent their values, or zeros, by statements of one kind.
    fn set(
        &mut self,
        variable: VariableId,
        dual: Option<Dual>,
        kind: fn(VariableId, ExpressionId) -> Statement,
    ) {
        let dual =
            dual.unwrap_or_else(|| Dual { value: self.zero(self.function[variable].dtype), tangent: vec![] });
        self.active[variable.0] |= !dual.tangent.is_empty();
        self.statements.push(kind(variable, dual.value));
        if let [tangent] = self.tangents[variable.0][..] {
            let value = self.tangent_or_zero(&dual);
            self.statements.push(kind(tangent, value));
        }
    }

    fn zero(&mut self, dtype: DType) -> ExpressionId {
        self.function.push(dtype, Operation::Constant(Exact::Integer(0).converted(dtype)))
    }

    fn tangent_or_zero(&mut self, dual: &Dual) -> ExpressionId {
        dual.tangent.first().copied().unwrap_or_else(|| self.zero(self.function[dual.value].dtype))
    }

    fn expressions(&mut self, ids: &[ExpressionId]) -> Result<Vec<Dual>, OpError> {
        ids.iter().map(|&id| self.expression(id)).collect()
    }

    fn expression(&mut self, id: ExpressionId) -> Result<Dual, OpError> {
        let expression = &self.primal[id];
        let inactive = Dual { value: id, tangent: vec![] };
        let (action, operands) = match expression.operation {
            _ if !expression.dtype.is_inexact() => return Ok(inactive),
            Operation::Variable(variable) => {
                let tangent = self.tangents[variable.0].iter().map(|&own| self.function.read(own)).collect();
                return Ok(Dual { value: id, tangent });
            }
            Operation::Select { condition, then, otherwise } => {
                return self.select(id, condition, [then, otherwise]);
            }
            Operation::Call { callee, ref arguments } => return Ok(self.call(callee, arguments)?.remove(0)),
            Operation::Cast { to, operand } => (Action::Cast(to), vec![operand]),
            Operation::Intrinsic { intrinsic, own, ref operands } => {
                (Action::Intrinsic(intrinsic, own), operands.clone())
            }
            Operation::Lookup { table, ref indices } => (Action::Lookup, [&[table], &indices[..]].concat()),
            _ => return Ok(inactive),
        };
        let start = self.statements.len();
        let duals = self.expressions(&operands)?;
        let are_active: Vec<bool> = duals.iter().map(|dual| !dual.tangent.is_empty()).collect();
        if !are_active.contains(&true) {
            self.statements.truncate(start);
            return Ok(inactive);
        }
        let inputs: Vec<Input> = operands.iter().map(|&operand| self.input_for(operand)).collect();
        let function = self.deriver.tangent_of_step(action, &inputs, expression.dtype, &are_active)?;
        Ok(self.invoke(function, &duals, 1).remove(0))
    }

    fn input_for(&self, operand: ExpressionId) -> Input {
        match self.primal[operand].operation {
            Operation::Variable(variable) if matches!(self.primal[variable].form, Form::Table(_)) => {
                Input { form: self.primal[variable].form, ..Input::number(self.primal[variable].dtype) }
            }
            _ => Input::number(self.primal[operand].dtype),
        }
    }

    /// It becomes a branch, as each side now has statements.
    fn select(
        &mut self,
        id: ExpressionId,
        condition: ExpressionId,
        sides: [ExpressionId; 2],
    ) -> Result<Dual, OpError> {
        let [value, tangent] =
            [(); 2].map(|()| self.function.add_variable(self.primal[id].dtype, Form::Element, true));
        let mut is_active = false;
        let [then, otherwise] = sides.map(|side| {
            self.block(|forward| {
                let dual = forward.expression(side)?;
                is_active |= !dual.tangent.is_empty();
                let of_tangent =
                    dual.tangent.first().map(|&own| Statement::Assign { variable: tangent, value: own });
                forward.statements.push(Statement::Assign { variable: value, value: dual.value });
                forward.statements.extend(of_tangent);
                Ok(())
            })
        });
        let branch = Statement::If { condition, then: then?, otherwise: otherwise? };
        if !is_active {
            return Ok(Dual { value: id, tangent: vec![] });
        }
        self.statements.extend([value, tangent].map(|variable| Statement::Declare { variable, value: None }));
        self.statements.push(branch);
        Ok(Dual { value: self.function.read(value), tangent: vec![self.function.read(tangent)] })
    }

    fn call(&mut self, callee: FunctionId, arguments: &[ExpressionId]) -> Result<Vec<Dual>, OpError> {
        let mut duals = self.expressions(arguments)?;
        let function = &self.deriver.module[callee];
        let results = function.results.len();
        let is_active = duals.iter().any(|dual| !dual.tangent.is_empty())
            && function.outputs().into_iter().any(DType::is_inexact)
            && !(results == function.outputs().len() && self.deriver.is_detached(callee));
        if !is_active {
            duals.iter_mut().for_each(|dual| dual.tangent.clear());
            return Ok(self.invoke(callee, &duals, results));
        }

        for (input, &argument) in Input::all_of(function).iter().zip(arguments) {
            if let Operation::Variable(variable) = self.primal[argument].operation {
                self.active[variable.0] |= input.is_always_active();
            }
        }
        let are_active: Vec<bool> = duals.iter().map(|dual| !dual.tangent.is_empty()).collect();
        let tangent_function = self.deriver.tangent_function(callee, &are_active)?;
        Ok(self.invoke(tangent_function, &duals, results))
    }

    /// Calls a function whose first `values` results are followed by the tangents of the floats, if it has more.
    fn invoke(&mut self, callee: FunctionId, duals: &[Dual], values: usize) -> Vec<Dual> {
        let tangents = duals.iter().flat_map(|dual| &dual.tangent).copied();
        let arguments = duals.iter().map(|dual| dual.value).chain(tangents).collect();
        let dtypes = &self.deriver.module[callee].results;
        let results: Vec<VariableId> =
            dtypes.iter().map(|&dtype| self.function.add_variable(dtype, Form::Element, false)).collect();
        let read: Vec<ExpressionId> = results.iter().map(|&result| self.function.read(result)).collect();
        self.statements.push(Statement::Call { callee, arguments, results });

        let mut tangents = read[values..].iter().copied();
        let dual = |(&value, dtype): (&ExpressionId, &DType)| Dual {
            value,
            tangent: Vec::from_iter(dtype.is_inexact().then(|| tangents.next()).flatten()),
        };
        read[..values].iter().zip(dtypes).map(dual).collect()
    }
}
