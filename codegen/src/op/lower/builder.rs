//! A function of the IR on its way to being whole.

use crate::dtype::DType;
use crate::ir::{ExpressionId, Function, Operation, Statement, Variable, VariableId};

/// What a node becomes: statements to run, and then an expression for each scalar of its value.
#[derive(Default)]
pub(super) struct Fragment {
    pub statements: Vec<Statement>,
    pub values: Vec<ExpressionId>,
}

impl Fragment {
    pub fn of_values(values: Vec<ExpressionId>) -> Fragment {
        Fragment { statements: vec![], values }
    }

    pub fn of_statements(statements: Vec<Statement>) -> Fragment {
        Fragment { statements, values: vec![] }
    }

    /// The statements, then one that assigns each value to its variable.
    pub fn assigned_to(mut self, variables: &[VariableId]) -> Vec<Statement> {
        for (&variable, value) in variables.iter().zip(self.values) {
            self.statements.push(Statement::Assign { variable, value });
        }
        self.statements
    }
}

pub(super) struct Builder {
    pub function: Function,
    temporaries: usize,
}

impl Builder {
    pub fn new() -> Builder {
        Builder { function: Function::empty(), temporaries: 0 }
    }

    /// A variable of the source.
    pub fn local(&mut self, name: String, dtype: DType) -> VariableId {
        self.add(Variable::number(name, dtype, true))
    }

    pub fn mutable_temporary(&mut self, dtype: DType) -> VariableId {
        let name = self.temporary_name();
        self.local(name, dtype)
    }

    pub fn temporary(&mut self, dtype: DType) -> VariableId {
        let name = self.temporary_name();
        self.add(Variable::number(name, dtype, false))
    }

    pub fn read(&mut self, variable: VariableId) -> ExpressionId {
        self.function.read(variable)
    }

    pub fn read_all(&mut self, variables: &[VariableId]) -> Vec<ExpressionId> {
        variables.iter().map(|&variable| self.read(variable)).collect()
    }

    /// A fragment with the same statements, whose one value is made from this one's values.
    pub fn combine(
        &mut self,
        Fragment { statements, values }: Fragment,
        dtype: DType,
        operation: impl FnOnce(Vec<ExpressionId>) -> Operation,
    ) -> Fragment {
        Fragment { statements, values: vec![self.function.push(dtype, operation(values))] }
    }

    /// Copies the values to temporaries, so that later statements cannot change them.
    pub fn pin(&mut self, fragment: &mut Fragment) -> Vec<VariableId> {
        let mut variables = vec![];
        for value in &mut fragment.values {
            let variable = self.temporary(self.function[*value].dtype);
            fragment.statements.push(Statement::Declare { variable, value: Some(*value) });
            *value = self.read(variable);
            variables.push(variable);
        }
        variables
    }

    fn temporary_name(&mut self) -> String {
        self.temporaries += 1;
        format!("t{}", self.temporaries)
    }

    pub fn add(&mut self, variable: Variable) -> VariableId {
        self.function.variables.push(variable);
        VariableId(self.function.variables.len() - 1)
    }
}
