//! Finds the type of every node, as rustc does for the same body.
//!
//! rustc has already checked the body, so this only propagates types and does not judge them. It runs
//! twice. In the macro, where type parameters, constants and callees are opaque, it finds the literals
//! that fall back to `i32` or `f64`. At an op's first use it finds everything.

use super::signature::{Projection, Signature, Type};
use super::tree::{Callee, Function, Literal, Node, NodeId, Pattern};
use super::unify::{Binding, Unifier, Variable};
use crate::dtype::DType;
use crate::ir::{Intrinsic, Term};
use crate::value::Limit;

/// What is known about the things that a body names. Whatever is missing is opaque.
#[derive(Default)]
#[allow(missing_docs)]
pub struct Environment<'a> {
    pub generics: &'a [DType],
    pub constants: &'a [DType],
    pub arrays: &'a [DType],
    pub callees: &'a [&'a Signature],
}

/// The types of one function's nodes and locals.
pub struct Types {
    unifier: Unifier,
    nodes: Vec<Variable>,
    locals: Vec<Variable>,
    /// For a call, the callee's type parameters; for an intrinsic, the type that it belongs to.
    generics: Vec<Vec<Variable>>,
}

impl Types {
    /// Types `function`.
    pub fn infer(function: &Function, environment: &Environment) -> Types {
        let mut types =
            Types { unifier: Unifier::default(), nodes: vec![], locals: vec![], generics: vec![] };
        let signature = &function.signature;
        for local in 0..function.locals.len() {
            let variable = match signature.parameters.get(local) {
                Some(parameter) => types.unifier.known(parameter.ty.resolve(environment.generics)),
                None => types.unifier.open(),
            };
            types.locals.push(variable);
        }
        let results = signature
            .results
            .iter()
            .map(|ty| types.unifier.known(ty.resolve(environment.generics)))
            .collect();
        let result = types.unifier.one_or_tuple(results);
        for node in &function.nodes {
            types.generics.push(vec![]);
            let variable = types.visit(node, result, signature, environment);
            types.nodes.push(variable);
        }
        if let Some(&body) = types.nodes.last() {
            types.unifier.unify(body, result);
        }
        types.unifier.settle();
        types
    }

    /// The scalars of a node's value, tuples flattened. There are none for `()` or an opaque type.
    pub fn of_node(&self, node: NodeId) -> Vec<DType> {
        self.unifier.scalars(self.nodes[node])
    }

    pub(crate) fn of_local(&self, local: usize) -> Vec<DType> {
        self.unifier.scalars(self.locals[local])
    }

    /// The scalars of each field of a tuple.
    pub(crate) fn of_fields(&self, tuple: NodeId) -> Vec<Vec<DType>> {
        let fields = self.unifier.fields(self.nodes[tuple]).unwrap_or_default();
        fields.iter().map(|&field| self.unifier.scalars(field)).collect()
    }

    pub(crate) fn generics_at(&self, node: NodeId) -> Vec<DType> {
        self.generics[node].iter().flat_map(|&variable| self.unifier.scalars(variable)).collect()
    }

    /// Cuts a node's flattened `values` into the share of each local that `pattern` binds.
    pub(crate) fn distribute<T: Clone>(
        &self,
        pattern: &Pattern,
        node: NodeId,
        values: &[T],
    ) -> Vec<(usize, Vec<T>)> {
        let mut shares = vec![];
        let mut rest = values;
        let mut pending = vec![(pattern, self.nodes[node])];
        while let Some((pattern, variable)) = pending.pop() {
            if let (Pattern::Tuple(patterns), Some(fields)) = (pattern, self.unifier.fields(variable)) {
                pending.extend(patterns.iter().zip(fields.iter().copied()).rev());
                continue;
            }
            let (share, later) = rest.split_at(self.unifier.scalars(variable).len().min(rest.len()));
            rest = later;
            if let Pattern::Local(local) = pattern {
                shares.push((*local, share.to_vec()));
            }
        }
        shares
    }

    fn visit(
        &mut self,
        node: &Node,
        result: Variable,
        own: &Signature,
        environment: &Environment,
    ) -> Variable {
        let resolve = |ty: &Type| ty.resolve(environment.generics);
        match node {
            Node::Literal(Literal::Integer(_)) => self.unifier.add(Binding::Open(Some(DType::I32))),
            Node::Literal(Literal::Float { .. }) => self.unifier.add(Binding::Open(Some(DType::F64))),
            Node::Constant(position) => self.unifier.known(environment.constants.get(*position).copied()),
            Node::ConstGeneric(position) => {
                self.unifier.known(own.const_generics.get(*position).map(|(_, dtype)| *dtype))
            }
            Node::Limit(Limit::Bits, _) => self.unifier.known(Some(DType::U32)),
            Node::Limit(_, ty) | Node::Cast(_, ty) | Node::Unrounded(_, ty) => {
                self.unifier.known(resolve(ty))
            }
            Node::Local(local) => self.locals[*local],
            Node::Tuple(fields) => {
                self.unifier.add(Binding::Tuple(fields.iter().map(|&field| self.nodes[field]).collect()))
            }
            Node::Field(tuple, position) => match self.unifier.fields(self.nodes[*tuple]) {
                Some(fields) if *position < fields.len() => fields[*position],
                _ => self.unifier.known(None),
            },
            Node::Ascribe(value, ty) => {
                let stated = self.unifier.known(resolve(ty));
                self.unifier.unify(self.nodes[*value], stated)
            }
            Node::Intrinsic(intrinsic, arguments) => self.apply(*intrinsic, arguments),
            Node::Call(callee, arguments) => {
                let arguments: Vec<Variable> = arguments.iter().map(|&node| self.nodes[node]).collect();
                self.call(callee, &arguments, environment)
            }
            Node::Length(_) | Node::Positions(_) | Node::Size { .. } => self.unifier.known(Some(DType::U64)),
            // A row or a table has the type of its elements.
            Node::Array { position, .. } => self.unifier.known(environment.arrays.get(*position).copied()),
            Node::Element { row: whole, .. } | Node::Lookup { table: whole, .. } => self.nodes[*whole],
            Node::Sweep { rows, identity, combine, .. } => {
                let state = self.unifier.unify(self.nodes[*rows], self.nodes[*identity]);
                let fields = self.unifier.fields(state).map_or(vec![state], <[Variable]>::to_vec);
                let combined = self.call(combine, &fields.repeat(2), environment);
                self.unifier.unify(state, combined)
            }
            Node::If { then, otherwise: Some(otherwise), .. } => {
                self.unifier.unify(self.nodes[*then], self.nodes[*otherwise])
            }
            Node::Block { tail: Some(tail), .. } => self.nodes[*tail],
            Node::Let(pattern, Some(value)) | Node::Assign(pattern, value) => {
                self.bind(pattern, self.nodes[*value])
            }
            Node::For { counter, start, end, .. } => {
                let bounds = self.unifier.unify(self.nodes[*start], self.nodes[*end]);
                self.bind(counter, bounds)
            }
            Node::Return(Some(value)) => {
                self.unifier.unify(self.nodes[*value], result);
                self.unifier.open()
            }
            // These are `()`, or they never finish and so take any type.
            Node::If { .. }
            | Node::Block { .. }
            | Node::Let(..)
            | Node::Return(None)
            | Node::Break
            | Node::Continue => self.unifier.open(),
        }
    }

    fn apply(&mut self, intrinsic: Intrinsic, arguments: &[NodeId]) -> Variable {
        let own = self.unifier.open();
        let variable_for = |types: &mut Types, term: Term| match term {
            Term::Own => own,
            Term::Known(dtype) => types.unifier.known(Some(dtype)),
            Term::Real => types.unifier.project(Projection::Real, own),
            Term::Bits => types.unifier.project(Projection::Bits, own),
            Term::AnyInteger => types.unifier.open(),
        };
        for (&term, &argument) in intrinsic.operands().iter().zip(arguments) {
            let expected = variable_for(self, term);
            self.unifier.unify(expected, self.nodes[argument]);
        }
        self.generics[self.nodes.len()] = vec![own];
        variable_for(self, intrinsic.result())
    }

    fn call(&mut self, callee: &Callee, arguments: &[Variable], environment: &Environment) -> Variable {
        let stated: Vec<_> = callee.types.iter().map(|&ty| ty?.resolve(environment.generics)).collect();
        let Some(callee) = environment.callees.get(callee.position) else {
            let opaque = self.unifier.known(None);
            return arguments.iter().fold(opaque, |opaque, &argument| self.unifier.unify(opaque, argument));
        };
        let generics: Vec<Variable> = (0..callee.generics.len())
            .map(|position| match stated.get(position).copied().flatten() {
                Some(dtype) => self.unifier.known(Some(dtype)),
                None => self.unifier.open(),
            })
            .collect();
        let variable_for = |types: &mut Types, ty: Type| match ty {
            Type::Known(dtype) => types.unifier.known(Some(dtype)),
            Type::Generic(position) => generics[position],
            Type::Derived(projection, position) => types.unifier.project(projection, generics[position]),
        };
        for (parameter, &argument) in callee.parameters.iter().zip(arguments) {
            let expected = variable_for(self, parameter.ty);
            self.unifier.unify(expected, argument);
        }
        let results = callee.results.iter().map(|&ty| variable_for(self, ty)).collect();
        self.generics[self.nodes.len()] = generics;
        self.unifier.one_or_tuple(results)
    }

    /// Gives the locals of `pattern` their parts of `value`, and returns the statement's own type.
    fn bind(&mut self, pattern: &Pattern, value: Variable) -> Variable {
        let shape = self.shape_of(pattern);
        self.unifier.unify(shape, value);
        self.unifier.open()
    }

    fn shape_of(&mut self, pattern: &Pattern) -> Variable {
        match pattern {
            Pattern::Ignore => self.unifier.open(),
            Pattern::Local(local) => self.locals[*local],
            Pattern::Tuple(patterns) => {
                let fields = patterns.iter().map(|pattern| self.shape_of(pattern)).collect();
                self.unifier.add(Binding::Tuple(fields))
            }
        }
    }
}
