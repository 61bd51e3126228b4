//! Writes the statements of one function.

use super::code::{Code, argument_list, bare};
use super::inlining::{self, Size};
use super::{Module, Unit};
use crate::dtype::{DType, Kind};
use crate::op::OpError;
use crate::op::infer::{Surroundings, Types};
use crate::op::intrinsic::{Intrinsic, Term};
use crate::op::signature::{Role, Type};
use crate::op::tree::{Literal, Node, NodeId, Pattern};
use crate::value::{Exact, overflows};

type Written = Result<Code, OpError>;

pub(super) fn write(module: &mut Module, unit: &Unit) -> Result<(Vec<String>, Size), OpError> {
    let constants: Vec<DType> = unit.constants.iter().map(|(dtype, _)| *dtype).collect();
    let callees: Vec<_> = unit.callees.iter().map(|callee| &callee.function.signature).collect();
    let surroundings = Surroundings { generics: unit.types, constants: &constants, callees: &callees };
    let mut writer =
        Writer { module, unit, types: Types::infer(unit.function, &surroundings), temporaries: 0, size: 0 };
    let mut statements = writer.leave(unit.function.nodes.len().checked_sub(1))?.statements;
    statements.pop_if(|last| last == "return;");
    Ok((statements, writer.size))
}

struct Writer<'a> {
    module: &'a mut Module,
    unit: &'a Unit<'a>,
    types: Types,
    temporaries: usize,
    size: Size,
}

impl Writer<'_> {
    fn node(&mut self, id: NodeId) -> Written {
        let mut code = match &self.unit.function.nodes[id] {
            Node::Literal(_) | Node::Constant(_) | Node::ConstGeneric(_) | Node::Limit(..) => {
                self.constant(id)
            }
            Node::Local(local) => Ok(Code { statements: vec![], values: self.variables(*local) }),
            Node::Tuple(fields) => self.in_order(fields, |_| false),
            Node::Field(tuple, position) => self.field(*tuple, *position),
            Node::Ascribe(value, _) => self.node(*value),
            Node::Cast(value, _) => self.cast(id, *value),
            Node::Intrinsic(name, arguments) => self.intrinsic(id, name, arguments),
            Node::Call { callee, consts, arguments, .. } => self.call(id, *callee, consts, arguments),
            Node::If { condition, then, otherwise } => self.branch(id, *condition, *then, *otherwise),
            Node::Block { statements, tail } => self.block(statements, *tail),
            Node::Let(pattern, value) => self.declare(pattern, *value),
            Node::Assign(pattern, value) => self.assign(pattern, *value),
            Node::For { counter, start, end, inclusive, reversed, body } => {
                self.repeat(counter, [*start, *end], *inclusive, *reversed, *body)
            }
            Node::Break => Ok(Code::statement("break;")),
            Node::Continue => Ok(Code::statement("continue;")),
            Node::Return(value) => self.leave(*value),
        }?;
        let dtypes = self.types.of_node(id);
        self.module.headers.extend(dtypes.iter().map(|dtype| dtype.header()));
        // A node that never finishes has a type but no value.
        code.values
            .extend(dtypes.iter().skip(code.values.len()).map(|dtype| format!("{}{{}}", dtype.compute())));
        Ok(code)
    }

    /// Evaluates nodes from left to right. `by_reference` tells those that must stay variables.
    fn in_order(&mut self, nodes: &[NodeId], by_reference: impl Fn(usize) -> bool) -> Written {
        let mut codes = Vec::new();
        for &node in nodes {
            codes.push(self.node(node)?);
        }
        let last_with_effects = codes.iter().rposition(|code| !code.statements.is_empty()).unwrap_or(0);
        let mut joined = Code::default();
        for (position, mut code) in codes.into_iter().enumerate() {
            if position < last_with_effects && !by_reference(position) {
                self.pin(&mut code);
            }
            joined.statements.append(&mut code.statements);
            joined.values.append(&mut code.values);
        }
        Ok(joined)
    }

    /// Copies the values to constants, so that later statements cannot change them.
    fn pin(&mut self, code: &mut Code) {
        for value in &mut code.values {
            let name = self.temporary();
            code.statements.push(format!("const auto {name} = {};", bare(value)));
            *value = name;
        }
    }

    /// Declares a variable for each scalar of a node's value.
    fn reserve(&mut self, id: NodeId, code: &mut Code) -> Vec<String> {
        let dtypes = self.types.of_node(id);
        let declare = |dtype: DType| {
            let name = self.temporary();
            code.statements.push(format!("{} {name}{{}};", dtype.compute()));
            name
        };
        dtypes.into_iter().map(declare).collect()
    }

    fn temporary(&mut self) -> String {
        self.temporaries += 1;
        format!("t{}", self.temporaries)
    }

    fn variables(&self, local: usize) -> Vec<String> {
        let name = self.unit.local_name(local);
        match self.types.of_local(local).len() {
            1 => vec![name],
            scalars => (0..scalars).map(|scalar| format!("{name}f{scalar}")).collect(),
        }
    }

    fn dtype(&self, id: NodeId) -> Result<DType, OpError> {
        if let [dtype] = self.types.of_node(id)[..] { Ok(dtype) } else { Err(self.unit.untyped()) }
    }

    fn value_of(&self, id: NodeId) -> Result<Exact, OpError> {
        let resolve = |ty: Type| ty.resolve(self.unit.types).ok_or_else(|| self.unit.untyped());
        match self.unit.function.nodes[id] {
            Node::Literal(literal @ Literal::Float { .. }) => Ok(literal.value(self.dtype(id)?)),
            Node::Literal(Literal::Integer(n)) => Ok(Exact::Integer(n)),
            Node::Constant(position) => Ok(self.unit.constants[position].1),
            Node::ConstGeneric(position) => Ok(Exact::Integer(self.unit.consts[position])),
            Node::Limit(limit, ty) => Ok(limit.of(resolve(ty)?)),
            Node::Ascribe(value, _) => self.value_of(value),
            _ => Err(self.unit.untyped()),
        }
    }

    fn constant(&self, id: NodeId) -> Written {
        let dtype = self.dtype(id)?;
        match self.value_of(id)? {
            Exact::Integer(value) if overflows(value, dtype) => Err(OpError::OutOfRange { value, dtype }),
            value => Ok(Code::value(value.to_cpp(dtype))),
        }
    }

    /// The value of plain arithmetic on integer constants, if that is what a node is. Like a literal, it must fit.
    fn folded(&self, id: NodeId) -> Result<Option<i128>, OpError> {
        let Node::Intrinsic(name, arguments) = &self.unit.function.nodes[id] else {
            return Ok(if let Ok(Exact::Integer(value)) = self.value_of(id) { Some(value) } else { None });
        };
        let dtype = self.dtype(id)?;
        let (&[left, right], true) = (&arguments[..], dtype.kind() < Kind::Float) else { return Ok(None) };
        let Some(right) = self.folded(right)? else { return Ok(None) };
        let Some(left) = self.folded(left)? else { return Ok(None) };
        let value = match &name[..] {
            "add" => left.checked_add(right),
            "sub" => left.checked_sub(right),
            "mul" => left.checked_mul(right),
            // As in Rust, a shift within the type's width may drop bits.
            "shl" if right >= 8 * dtype.size() as i128 => Some(left.saturating_mul(1 << right.min(126))),
            _ => None,
        };
        match value {
            Some(value) if overflows(value, dtype) => Err(OpError::OutOfRange { value, dtype }),
            value => Ok(value),
        }
    }

    fn field(&mut self, tuple: NodeId, position: usize) -> Written {
        let (code, fields) = (self.node(tuple)?, self.types.of_fields(tuple));
        let before = fields.iter().take(position).map(Vec::len).sum();
        let length = fields.get(position).ok_or_else(|| self.unit.untyped())?.len();
        Ok(Code { values: code.values.into_iter().skip(before).take(length).collect(), ..code })
    }

    fn cast(&mut self, id: NodeId, value: NodeId) -> Written {
        let (from, to, code) = (self.dtype(value)?, self.dtype(id)?, self.node(value)?);
        if from.compute() == to {
            return Ok(code);
        }
        self.module.headers.insert("prelude/cast.cuh");
        self.size = self.size.saturating_add(1);
        Ok(code.map(|values| format!("cast<{to}>({})", argument_list(values))))
    }

    fn intrinsic(&mut self, id: NodeId, name: &str, arguments: &[NodeId]) -> Written {
        let (Some(intrinsic), &[own]) = (Intrinsic::named(name), &self.types.generics_at(id)[..]) else {
            return Err(self.unit.untyped());
        };
        self.folded(id)?;
        let code = self.in_order(arguments, |_| false)?;
        self.size = self.size.saturating_add(inlining::size_of(intrinsic, own));
        let inexact = own.kind() >= Kind::Float;
        // The prelude's `*` on complex numbers can overflow on the way, and its `mul` cannot.
        let has_operator = inexact && !(own.kind() == Kind::Complex && intrinsic.function == "mul");
        match (intrinsic.infix(), &code.values[..]) {
            (Some(operator), [_, _]) if has_operator || intrinsic.result != Term::Own => {
                return Ok(code.map(|values| format!("({} {operator} {})", values[0], values[1])));
            }
            (_, [value]) if inexact && intrinsic.function == "neg" && !value.starts_with('-') => {
                return Ok(code.map(|values| format!("(-{})", values[0])));
            }
            _ => {}
        }
        let (namespace, header) = match own.kind() {
            Kind::Float => ("real", "prelude/real.cuh"),
            Kind::Complex => ("complex", "prelude/complex.cuh"),
            _ => ("integer", "prelude/integer.cuh"),
        };
        self.module.headers.extend([header, own.header()]);
        self.module.sees_nan_bits |= intrinsic.sees_nan_bits();
        let storage = if intrinsic.needs_storage_type() { format!("<{own}>") } else { String::new() };
        Ok(code
            .map(|values| format!("{namespace}::{}{storage}({})", intrinsic.function, argument_list(values))))
    }

    fn call(&mut self, id: NodeId, callee: usize, consts: &[NodeId], arguments: &[NodeId]) -> Written {
        let const_value = |&node| match self.value_of(node)? {
            Exact::Integer(value) => Ok(value),
            _ => Err(self.unit.untyped()),
        };
        let consts = consts.iter().map(const_value).collect::<Result<Vec<i128>, OpError>>()?;
        let (callee, types) = (self.unit.callees[callee], self.types.generics_at(id));
        let (name, size) = self.module.define(&Unit::of(callee, &types, &consts)?)?;
        self.size = self.size.saturating_add(size);

        let signature = &callee.function.signature;
        let updates =
            |position: usize| signature.parameters.get(position).is_some_and(|p| p.role == Role::Update);
        let mut code = self.in_order(arguments, updates)?;
        if signature.results.len() == 1 {
            let mut code = code.map(|values| format!("{name}({})", argument_list(values)));
            if (0..arguments.len()).any(updates) {
                self.pin(&mut code);
            }
            return Ok(code);
        }
        let results = self.reserve(id, &mut code);
        code.values.extend(results.iter().cloned());
        code.statements.push(format!("{name}({});", argument_list(&code.values)));
        Ok(Code { values: results, ..code })
    }

    fn branch(&mut self, id: NodeId, condition: NodeId, then: NodeId, otherwise: Option<NodeId>) -> Written {
        let mut code = self.node(condition)?;
        let condition = code.values.pop().ok_or_else(|| self.unit.untyped())?;
        let then = self.node(then)?;
        let otherwise = otherwise.map_or(Ok(Code::default()), |otherwise| self.node(otherwise))?;
        if let ([], [], [yes], [no]) =
            (&then.statements[..], &otherwise.statements[..], &then.values[..], &otherwise.values[..])
        {
            return Ok(code.map(|_| format!("({condition} ? {yes} : {no})")));
        }
        let results = self.reserve(id, &mut code);
        code.push_block(&format!("if ({})", bare(&condition)), then.stored_in(&results));
        let otherwise = otherwise.stored_in(&results);
        if !otherwise.is_empty() {
            code.push_block("else", otherwise);
        }
        Ok(Code { values: results, ..code })
    }

    /// Every local has a name of its own, so a block needs no braces.
    fn block(&mut self, statements: &[NodeId], tail: Option<NodeId>) -> Written {
        let mut code = Code::default();
        for &node in statements.iter().chain(&tail) {
            let mut next = self.node(node)?;
            code.statements.append(&mut next.statements);
            code.values = if Some(node) == tail { next.values } else { vec![] };
        }
        Ok(code)
    }

    fn declare(&mut self, pattern: &Pattern, value: Option<NodeId>) -> Written {
        let (mut statements, shares) = match (value, pattern) {
            (Some(value), _) => {
                let code = self.node(value)?;
                (code.statements, self.types.distribute(pattern, value, &code.values))
            }
            (None, Pattern::Local(local)) => (vec![], vec![(*local, vec![])]),
            (None, _) => return Err(self.unit.untyped()),
        };
        for (local, values) in shares {
            for (scalar, (name, dtype)) in
                self.variables(local).iter().zip(self.types.of_local(local)).enumerate()
            {
                let value = values.get(scalar).map_or("{}", |value| bare(value));
                statements.push(format!("{} {name} = {value};", dtype.compute()));
            }
        }
        Ok(Code { statements, values: vec![] })
    }

    fn assign(&mut self, pattern: &Pattern, value: NodeId) -> Written {
        let mut code = self.node(value)?;
        if code.values.len() > 1 {
            self.pin(&mut code);
        }
        for (local, values) in self.types.distribute(pattern, value, &code.values) {
            code.statements = Code { values, statements: code.statements }.stored_in(&self.variables(local));
        }
        Ok(Code { values: vec![], ..code })
    }

    fn repeat(
        &mut self,
        counter: &Pattern,
        bounds: [NodeId; 2],
        inclusive: bool,
        reversed: bool,
        body: NodeId,
    ) -> Written {
        let mut code = self.in_order(&bounds, |_| false)?;
        self.pin(&mut code);
        let (dtype, n, more) = (self.dtype(bounds[0])?, self.temporary(), self.temporary());
        let [start, end] =
            <[String; 2]>::try_from(std::mem::take(&mut code.values)).map_err(|_| self.unit.untyped())?;
        // None of these steps past a bound, which might be the last value of its type.
        let control = match (inclusive, reversed) {
            (false, false) => format!("{n} = {start}; {n} < {end}; ++{n}"),
            (false, true) => format!("{n} = {end}; {n} > {start} && (--{n}, true);"),
            (true, false) => {
                format!("{n} = {start}, {more} = {n} <= {end}; {more}; {more} = {n} < {end}, {n} += {more}")
            }
            (true, true) => {
                format!("{n} = {end}, {more} = {n} >= {start}; {more}; {more} = {n} > {start}, {n} -= {more}")
            }
        };
        let mut statements = vec![];
        if let Pattern::Local(local) = counter {
            statements.push(format!("{dtype} {} = {n};", self.unit.local_name(*local)));
        }
        statements.append(&mut self.node(body)?.statements);
        code.push_block(&format!("for ({dtype} {control})"), statements);
        Ok(code)
    }

    fn leave(&mut self, value: Option<NodeId>) -> Written {
        let mut code = value.map_or(Ok(Code::default()), |value| self.node(value))?;
        if let [only] = &code.values[..] {
            code.statements.push(format!("return {};", bare(only)));
            return Ok(Code { values: vec![], ..code });
        }
        let results: Vec<String> = (0..code.values.len()).map(|n| format!("result{n}")).collect();
        let mut statements = code.stored_in(&results);
        statements.push("return;".to_owned());
        Ok(Code { statements, values: vec![] })
    }
}
