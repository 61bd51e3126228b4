//! Finds the type of every node, as rustc does for the same body.
//!
//! rustc has already checked the body, so this only propagates types and does not judge them. It runs
//! twice. In the macro, where type parameters, constants and callees are opaque, it finds the literals
//! that fall back to `i32` or `f64`. At an op's first use it finds everything.

use super::signature::{Projection, Signature, Type};
use super::tree::{Function, Literal, Node, NodeId, Pattern};
use crate::dtype::DType;
use crate::ir::{Intrinsic, Term};
use crate::value::Limit;

/// What is known about the things that a body names. Whatever is missing is opaque.
#[derive(Default)]
#[allow(missing_docs)]
pub struct Environment<'a> {
    pub generics: &'a [DType],
    pub constants: &'a [DType],
    pub callees: &'a [&'a Signature],
}

type Variable = usize;

#[derive(Clone)]
enum Binding {
    /// Not known yet. A literal brings the type to fall back on.
    Open(Option<DType>),
    Same(Variable),
    Scalar(DType),
    Tuple(Vec<Variable>),
    Opaque,
}

/// The types of one function's nodes and locals.
pub struct Types {
    bindings: Vec<Binding>,
    nodes: Vec<Variable>,
    locals: Vec<Variable>,
    /// For a call, the callee's type parameters; for an intrinsic, the type that it belongs to.
    generics: Vec<Vec<Variable>>,
    /// `(derived, projection, source)`, to settle once the source is known.
    projections: Vec<(Variable, Projection, Variable)>,
}

impl Types {
    /// Types `function`.
    pub fn infer(function: &Function, environment: &Environment) -> Types {
        let mut types =
            Types { bindings: vec![], nodes: vec![], locals: vec![], generics: vec![], projections: vec![] };
        let signature = &function.signature;
        for local in 0..function.locals.len() {
            let variable = match signature.parameters.get(local) {
                Some(parameter) => types.known(parameter.ty.resolve(environment.generics)),
                None => types.open(),
            };
            types.locals.push(variable);
        }
        let results =
            signature.results.iter().map(|ty| types.known(ty.resolve(environment.generics))).collect();
        let result = types.one_or_tuple(results);
        for node in &function.nodes {
            types.generics.push(vec![]);
            let variable = types.visit(node, result, signature, environment);
            types.nodes.push(variable);
        }
        if let Some(&body) = types.nodes.last() {
            types.unify(body, result);
        }
        types.settle();
        types
    }

    /// The scalars of a node's value, tuples flattened. There are none for `()` or an opaque type.
    pub fn of_node(&self, node: NodeId) -> Vec<DType> {
        self.scalars(self.nodes[node])
    }

    pub(crate) fn of_local(&self, local: usize) -> Vec<DType> {
        self.scalars(self.locals[local])
    }

    /// The scalars of each field of a tuple.
    pub(crate) fn of_fields(&self, tuple: NodeId) -> Vec<Vec<DType>> {
        match &self.bindings[self.root(self.nodes[tuple])] {
            Binding::Tuple(fields) => fields.iter().map(|&field| self.scalars(field)).collect(),
            _ => vec![],
        }
    }

    pub(crate) fn generics_at(&self, node: NodeId) -> Vec<DType> {
        self.generics[node].iter().flat_map(|&variable| self.scalars(variable)).collect()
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
            if let (Pattern::Tuple(patterns), Binding::Tuple(fields)) =
                (pattern, &self.bindings[self.root(variable)])
            {
                pending.extend(patterns.iter().zip(fields.iter().copied()).rev());
                continue;
            }
            let (share, later) = rest.split_at(self.scalars(variable).len().min(rest.len()));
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
            Node::Literal(Literal::Integer(_)) => self.add(Binding::Open(Some(DType::I32))),
            Node::Literal(Literal::Float { .. }) => self.add(Binding::Open(Some(DType::F64))),
            Node::Constant(position) => self.known(environment.constants.get(*position).copied()),
            Node::ConstGeneric(position) => {
                self.known(own.const_generics.get(*position).map(|(_, dtype)| *dtype))
            }
            Node::Limit(Limit::Bits, _) => self.known(Some(DType::U32)),
            Node::Limit(_, ty) | Node::Cast(_, ty) => self.known(resolve(ty)),
            Node::Local(local) => self.locals[*local],
            Node::Tuple(fields) => {
                self.add(Binding::Tuple(fields.iter().map(|&field| self.nodes[field]).collect()))
            }
            Node::Field(tuple, position) => match &self.bindings[self.root(self.nodes[*tuple])] {
                Binding::Tuple(fields) if *position < fields.len() => fields[*position],
                _ => self.known(None),
            },
            Node::Ascribe(value, ty) => {
                let stated = self.known(resolve(ty));
                self.unify(self.nodes[*value], stated)
            }
            Node::Intrinsic(intrinsic, arguments) => self.apply(*intrinsic, arguments),
            Node::Call { callee, types, arguments, .. } => match environment.callees.get(*callee) {
                Some(callee) => {
                    let stated: Vec<_> = types.iter().map(|ty| ty.as_ref().and_then(resolve)).collect();
                    self.call(callee, &stated, arguments)
                }
                None => {
                    let opaque = self.known(None);
                    arguments
                        .iter()
                        .fold(opaque, |opaque, &argument| self.unify(opaque, self.nodes[argument]))
                }
            },
            Node::If { then, otherwise: Some(otherwise), .. } => {
                self.unify(self.nodes[*then], self.nodes[*otherwise])
            }
            Node::Block { tail: Some(tail), .. } => self.nodes[*tail],
            Node::Let(pattern, Some(value)) | Node::Assign(pattern, value) => {
                self.bind(pattern, self.nodes[*value])
            }
            Node::For { counter, start, end, .. } => {
                let bounds = self.unify(self.nodes[*start], self.nodes[*end]);
                self.bind(counter, bounds)
            }
            Node::Return(Some(value)) => {
                self.unify(self.nodes[*value], result);
                self.open()
            }
            // These are `()`, or they never finish and so take any type.
            Node::If { .. }
            | Node::Block { .. }
            | Node::Let(..)
            | Node::Return(None)
            | Node::Break
            | Node::Continue => self.open(),
        }
    }

    fn apply(&mut self, intrinsic: Intrinsic, arguments: &[NodeId]) -> Variable {
        let own = self.open();
        let variable_for = |types: &mut Types, term: Term| match term {
            Term::Own => own,
            Term::Known(dtype) => types.known(Some(dtype)),
            Term::Real => types.project(Projection::Real, own),
            Term::Bits => types.project(Projection::Bits, own),
            Term::AnyInteger => types.open(),
        };
        for (&term, &argument) in intrinsic.operands().iter().zip(arguments) {
            let expected = variable_for(self, term);
            self.unify(expected, self.nodes[argument]);
        }
        self.generics[self.nodes.len()] = vec![own];
        variable_for(self, intrinsic.result())
    }

    fn call(&mut self, callee: &Signature, stated: &[Option<DType>], arguments: &[NodeId]) -> Variable {
        let generics: Vec<Variable> = (0..callee.generics.len())
            .map(|position| match stated.get(position).copied().flatten() {
                Some(dtype) => self.known(Some(dtype)),
                None => self.open(),
            })
            .collect();
        let variable_for = |types: &mut Types, ty: Type| match ty {
            Type::Known(dtype) => types.known(Some(dtype)),
            Type::Generic(position) => generics[position],
            Type::Derived(projection, position) => types.project(projection, generics[position]),
        };
        for (parameter, &argument) in callee.parameters.iter().zip(arguments) {
            let expected = variable_for(self, parameter.ty);
            self.unify(expected, self.nodes[argument]);
        }
        let results = callee.results.iter().map(|&ty| variable_for(self, ty)).collect();
        self.generics[self.nodes.len()] = generics;
        self.one_or_tuple(results)
    }

    /// Gives the locals of `pattern` their parts of `value`, and returns the statement's own type.
    fn bind(&mut self, pattern: &Pattern, value: Variable) -> Variable {
        let shape = self.shape_of(pattern);
        self.unify(shape, value);
        self.open()
    }

    fn shape_of(&mut self, pattern: &Pattern) -> Variable {
        match pattern {
            Pattern::Ignore => self.open(),
            Pattern::Local(local) => self.locals[*local],
            Pattern::Tuple(patterns) => {
                let fields = patterns.iter().map(|pattern| self.shape_of(pattern)).collect();
                self.add(Binding::Tuple(fields))
            }
        }
    }

    /// Settles the projections, and lets literals fall back when nothing else is left to learn.
    fn settle(&mut self) {
        loop {
            let ready = self.projections.iter().position(|&(.., source)| {
                matches!(self.bindings[self.root(source)], Binding::Scalar(_) | Binding::Opaque)
            });
            if let Some(position) = ready {
                let (derived, projection, source) = self.projections.swap_remove(position);
                let settled = self.known(self.scalars(source).first().map(|&dtype| projection.apply(dtype)));
                self.unify(derived, settled);
                continue;
            }
            let awaited =
                |variable| self.projections.iter().any(|&(derived, ..)| self.root(derived) == variable);
            let fallback = self.bindings.iter().enumerate().find_map(|(variable, binding)| match binding {
                Binding::Open(Some(dtype)) if !awaited(variable) => Some((variable, *dtype)),
                _ => None,
            });
            let Some((variable, dtype)) = fallback else { return };
            self.bindings[variable] = Binding::Scalar(dtype);
        }
    }

    fn unify(&mut self, a: Variable, b: Variable) -> Variable {
        let a = self.root(a);
        let b = self.root(b);
        match (self.bindings[a].clone(), self.bindings[b].clone()) {
            _ if a == b => {}
            (Binding::Open(first), Binding::Open(second)) => {
                // An integer literal may stand for a float, but not the other way round.
                let fallback = if first == Some(DType::F64) { first } else { second.or(first) };
                self.bindings[a] = Binding::Open(fallback);
                self.bindings[b] = Binding::Same(a);
            }
            (Binding::Open(_), _) if !self.occurs(a, b) => self.bindings[a] = Binding::Same(b),
            (_, Binding::Open(_)) if !self.occurs(b, a) => self.bindings[b] = Binding::Same(a),
            (Binding::Tuple(left), Binding::Tuple(right)) => {
                for (left, right) in left.into_iter().zip(right) {
                    self.unify(left, right);
                }
            }
            (Binding::Tuple(fields), Binding::Opaque) | (Binding::Opaque, Binding::Tuple(fields)) => {
                for field in fields {
                    let opaque = self.known(None);
                    self.unify(field, opaque);
                }
            }
            _ => {}
        }
        a
    }

    /// Whether `variable` is part of `within`. The macro also sees bodies that rustc will refuse.
    fn occurs(&self, variable: Variable, within: Variable) -> bool {
        match &self.bindings[self.root(within)] {
            Binding::Tuple(fields) => fields.iter().any(|&field| self.occurs(variable, field)),
            _ => self.root(within) == variable,
        }
    }

    fn root(&self, mut variable: Variable) -> Variable {
        while let Binding::Same(next) = self.bindings[variable] {
            variable = next;
        }
        variable
    }

    fn scalars(&self, variable: Variable) -> Vec<DType> {
        match &self.bindings[self.root(variable)] {
            Binding::Scalar(dtype) => vec![*dtype],
            Binding::Tuple(fields) => fields.iter().flat_map(|&field| self.scalars(field)).collect(),
            _ => vec![],
        }
    }

    fn project(&mut self, projection: Projection, source: Variable) -> Variable {
        let derived = self.open();
        self.projections.push((derived, projection, source));
        derived
    }

    fn one_or_tuple(&mut self, fields: Vec<Variable>) -> Variable {
        if let [only] = fields[..] { only } else { self.add(Binding::Tuple(fields)) }
    }

    fn known(&mut self, dtype: Option<DType>) -> Variable {
        self.add(dtype.map_or(Binding::Opaque, Binding::Scalar))
    }

    fn open(&mut self) -> Variable {
        self.add(Binding::Open(None))
    }

    fn add(&mut self, binding: Binding) -> Variable {
        self.bindings.push(binding);
        self.bindings.len() - 1
    }
}
