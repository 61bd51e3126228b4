//! Type variables, and what follows from making two of them equal.

use super::signature::Projection;
use crate::dtype::DType;

pub(super) type Variable = usize;

#[derive(Clone)]
pub(super) enum Binding {
    /// Not known yet. A literal brings the type to fall back on.
    Open(Option<DType>),
    Same(Variable),
    Scalar(DType),
    Tuple(Vec<Variable>),
    Opaque,
}

#[derive(Default)]
pub(super) struct Unifier {
    bindings: Vec<Binding>,
    /// `(derived, projection, source)`, to settle once the source is known.
    projections: Vec<(Variable, Projection, Variable)>,
}

impl Unifier {
    /// The fields, if it is known to be a tuple.
    pub fn fields(&self, variable: Variable) -> Option<&[Variable]> {
        if let Binding::Tuple(fields) = &self.bindings[self.root(variable)] { Some(fields) } else { None }
    }

    /// Settles the projections, and lets literals fall back when nothing else is left to learn.
    pub fn settle(&mut self) {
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

    pub fn unify(&mut self, a: Variable, b: Variable) -> Variable {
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

    pub fn scalars(&self, variable: Variable) -> Vec<DType> {
        match &self.bindings[self.root(variable)] {
            Binding::Scalar(dtype) => vec![*dtype],
            Binding::Tuple(fields) => fields.iter().flat_map(|&field| self.scalars(field)).collect(),
            _ => vec![],
        }
    }

    pub fn project(&mut self, projection: Projection, source: Variable) -> Variable {
        let derived = self.open();
        self.projections.push((derived, projection, source));
        derived
    }

    pub fn one_or_tuple(&mut self, fields: Vec<Variable>) -> Variable {
        if let [only] = fields[..] { only } else { self.add(Binding::Tuple(fields)) }
    }

    pub fn known(&mut self, dtype: Option<DType>) -> Variable {
        self.add(dtype.map_or(Binding::Opaque, Binding::Scalar))
    }

    pub fn open(&mut self) -> Variable {
        self.add(Binding::Open(None))
    }

    pub fn add(&mut self, binding: Binding) -> Variable {
        self.bindings.push(binding);
        self.bindings.len() - 1
    }
}
