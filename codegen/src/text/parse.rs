//! Parses tokens by precedence climbing. syn would not do: it reads `a // b` as `a` and a comment.

use std::cmp::Ordering;

use super::keywords::{Keyword, Keywords};
use super::lex::{self, Kind, Token};
use super::names::{BINARY, COMPARISON, CONDITIONAL, NOT, NUMPY_NAMES, OR, POWER, UNARY};
use super::{Expression, MAX_DEPTH, MAX_OPERATIONS, Routine, Rule, Term, Whole, fold};
use crate::dtype::DType;
use crate::layout::MAX_OPERANDS;
use crate::memo::Memo;
use crate::op::signature::{Role, SlotSet};
use crate::op::{Op, OpError};
use crate::value::Exact;

pub(super) fn expression(text: &str, catalog: &[Op], own: &[Op]) -> Result<Expression, OpError> {
    let tokens = lex::tokens(text)?;
    let expression = Expression {
        compact: lex::compact(&tokens),
        variables: vec![],
        callees: vec![],
        results: vec![],
        keywords: vec![],
        wholes: vec![],
        weak: SlotSet::default(),
        variants: Memo::new(),
        steps: Memo::new(),
    };
    let mut parser =
        Parser { tokens: &tokens, catalog, own, expression, recursion: 0, parentheses: 0, operations: 0 };
    if let Some(call) = parser.bare_function()? {
        parser.expression.results.push(call.term);
        return Ok(parser.expression);
    }
    loop {
        let result = parser.climb(CONDITIONAL)?;
        parser.expression.results.push(result.term);
        parser.check_operand_count()?;
        if !parser.eat(",") {
            break;
        }
    }
    match parser.peek() {
        Token { kind: Kind::End, .. } => Ok(parser.expression),
        token @ Token { text: "=", .. } => Err(token.error("`=` is for keywords; to compare, write `==`")),
        token => Err(token.unexpected("an operator")),
    }
}

/// A term, and the levels of operations in it.
struct Parsed {
    term: Term,
    depth: usize,
}

impl From<Term> for Parsed {
    fn from(term: Term) -> Parsed {
        Parsed { term, depth: 0 }
    }
}

struct Parser<'a> {
    tokens: &'a [Token<'a>],
    catalog: &'a [Op],
    own: &'a [Op],
    expression: Expression,
    recursion: usize,
    parentheses: usize,
    operations: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Token<'a> {
        self.tokens[0]
    }

    fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        if token.kind != Kind::End {
            self.tokens = &self.tokens[1..];
        }
        token
    }

    fn eat(&mut self, text: &str) -> bool {
        lex::eat(&mut self.tokens, text)
    }

    fn expect(&mut self, text: &str) -> Result<(), OpError> {
        if self.eat(text) { Ok(()) } else { Err(self.peek().unexpected(&format!("`{text}`"))) }
    }

    /// A function's name alone stands for a call with its own parameters.
    fn bare_function(&mut self) -> Result<Option<Parsed>, OpError> {
        let [Token { kind: Kind::Name, text: name, .. }, _] = *self.tokens else { return Ok(None) };
        let Some(op) = self.find(name, self.own) else { return Ok(None) };
        let parameters = op.signature().arguments().take(Keywords::positional_count(op));
        let arguments =
            parameters.map(|parameter| self.variable(&parameter.name)).collect::<Result<_, _>>()?;
        self.call_with(name, self.own, arguments, &[]).map(Some)
    }

    /// Parses operators that bind at least as tightly as `loosest`.
    fn climb(&mut self, loosest: u8) -> Result<Parsed, OpError> {
        // Every caller but a parenthesis will add a level to the tree, so too many can be refused on the way down.
        if self.recursion - self.parentheses > MAX_DEPTH {
            return Err(OpError::TooDeep { limit: MAX_DEPTH });
        }
        self.recursion += 1;
        let mut left = self.prefixed(loosest)?;
        let mut compared = false;
        while let Some(&(_, level, name)) =
            BINARY.iter().find(|&&(text, level, _)| level >= loosest && text == self.peek().text)
        {
            let operator = self.next();
            if level == COMPARISON && std::mem::replace(&mut compared, true) {
                return Err(operator.error("comparisons do not chain; write `(a < b) & (b < c)`"));
            }
            let right = self.climb(if level == POWER { UNARY } else { level + 1 })?;
            left = self.binary(operator, name, left, right)?;
        }
        if loosest == CONDITIONAL && self.eat("if") {
            left = self.conditional(left)?;
        }
        self.recursion -= 1;
        Ok(left)
    }

    fn binary(
        &mut self,
        operator: Token,
        name: &str,
        left: Parsed,
        right: Parsed,
    ) -> Result<Parsed, OpError> {
        if let (&Term::Number(a), &Term::Number(b)) = (&left.term, &right.term)
            && let Some(folded) = fold::numbers(operator.text, a, b)
        {
            let term = Term::Number(folded.map_err(|reason| operator.error(reason))?);
            return Ok(Parsed { term, depth: deeper(left.depth.max(right.depth))? });
        }
        match (name, &right.term) {
            // As in NumPy. A product is correctly rounded, and many times faster than `pow`.
            ("pow", Term::Number(Exact::Integer(2))) => self.call("square", &[], vec![left]),
            _ => self.call(name, &[], vec![left, right]),
        }
    }

    fn conditional(&mut self, then: Parsed) -> Result<Parsed, OpError> {
        let condition = self.climb(OR)?;
        self.expect("else")?;
        let otherwise = self.climb(CONDITIONAL)?;
        self.call("select", &[], vec![condition, then, otherwise])
    }

    fn prefixed(&mut self, loosest: u8) -> Result<Parsed, OpError> {
        let (level, name) = match self.peek().text {
            "not" if loosest <= NOT => (NOT, "logical_not"),
            "-" => (UNARY, "neg"),
            "~" => (UNARY, "bitwise_not"),
            "+" => (UNARY, "copy"),
            _ => return self.atom(),
        };
        self.next();
        let operand = self.climb(level)?;
        // A signed number stays a plain number, whose range can be checked.
        let number = match (name, &operand.term) {
            ("neg", Term::Number(Exact::Integer(n))) => Exact::Integer(-n),
            ("neg", Term::Number(Exact::Float(x))) => Exact::Float(-x),
            ("bitwise_not", Term::Number(Exact::Integer(n))) => Exact::Integer(!n),
            ("copy", Term::Number(number)) => *number,
            _ => return self.call(name, &[], vec![operand]),
        };
        Ok(Parsed { term: Term::Number(number), depth: deeper(operand.depth)? })
    }

    fn atom(&mut self) -> Result<Parsed, OpError> {
        let token = self.next();
        let term = match (token.kind, token.text) {
            (Kind::Number(number), _) => Term::Number(number),
            (Kind::Symbol, "(") => return self.parenthesized(),
            (Kind::Name, "and" | "or" | "not" | "if" | "else") | (Kind::Symbol | Kind::End, _) => {
                return Err(token.unexpected("a name, a number or `(`"));
            }
            (Kind::Name, name) if self.peek().text == "(" => return self.application(name),
            (Kind::Name, "True") => Term::Bool(true),
            (Kind::Name, "False") => Term::Bool(false),
            (Kind::Name, "inf") => Term::Number(Exact::Float(f64::INFINITY)),
            (Kind::Name, "nan") => Term::Number(Exact::Float(f64::NAN)),
            (Kind::Name, "pi") => Term::Number(Exact::Float(std::f64::consts::PI)),
            (Kind::Name, name) => return self.variable(name),
        };
        Ok(term.into())
    }

    fn parenthesized(&mut self) -> Result<Parsed, OpError> {
        self.parentheses = deeper(self.parentheses)?;
        let inner = self.climb(CONDITIONAL)?;
        self.parentheses -= 1;
        self.expect(")")?;
        Ok(inner)
    }

    fn application(&mut self, name: &str) -> Result<Parsed, OpError> {
        self.expect("(")?;
        let mut arguments = vec![];
        let mut keywords = vec![];
        while !self.eat(")") {
            match self.tokens {
                [Token { kind: Kind::Name, .. }, Token { text: "=", .. }, ..] => {
                    keywords.push(Keyword::parse(&mut self.tokens)?)
                }
                _ if keywords.is_empty() => arguments.push(self.climb(CONDITIONAL)?),
                _ => return Err(self.peek().unexpected("a keyword, as those come last")),
            }
            if !self.eat(",") {
                self.expect(")")?;
                break;
            }
        }
        self.applied(name, arguments, keywords)
    }

    /// It is apart from the parsing of the arguments, whose frames pile up on the stack.
    fn applied(
        &mut self,
        name: &str,
        mut arguments: Vec<Parsed>,
        keywords: Vec<Keyword>,
    ) -> Result<Parsed, OpError> {
        if self.find(name, self.own).is_none()
            && let Some(whole) = Whole::parse(name, arguments.len(), &keywords)?
        {
            return self.whole(whole, arguments);
        }
        let (None, Ok(dtype)) = (self.find(name, self.own), name.parse::<DType>()) else {
            return self.call_with(name, self.own, arguments, &keywords);
        };
        Keyword::refuse_any(name, &keywords)?;
        OpError::check_arity(name, 1, arguments.len())?;
        self.count_operation()?;
        let Parsed { term, depth } = arguments.swap_remove(0);
        Ok(Parsed { term: Term::Cast(dtype, Box::new(term)), depth: deeper(depth)? })
    }

    fn whole(&mut self, whole: Whole, arguments: Vec<Parsed>) -> Result<Parsed, OpError> {
        if whole.routine == Routine::Grad && !matches!(arguments[1].term, Term::Variable(_)) {
            return Err(OpError::misuse("grad", "its second argument is a variable, as in `grad(x * x, x)`"));
        }
        let depth = deeper(arguments.iter().map(|argument| argument.depth).max().unwrap_or(0))?;
        self.count_operation()?;
        self.expression.wholes.push(whole);
        let arguments = arguments.into_iter().map(|argument| argument.term).collect();
        Ok(Parsed { term: Term::Whole { call: self.expression.wholes.len() - 1, arguments }, depth })
    }

    fn variable(&mut self, name: &str) -> Result<Parsed, OpError> {
        let variables = &mut self.expression.variables;
        let position = variables.iter().position(|known| known == name).unwrap_or_else(|| {
            variables.push(name.to_owned());
            variables.len() - 1
        });
        self.check_operand_count()?;
        Ok(Term::Variable(position).into())
    }

    fn count_operation(&mut self) -> Result<(), OpError> {
        self.operations += 1;
        if self.operations > MAX_OPERATIONS {
            return Err(OpError::TooManyOperations { limit: MAX_OPERATIONS });
        }
        Ok(())
    }

    fn check_operand_count(&self) -> Result<(), OpError> {
        if self.expression.variables.len() + self.expression.results.len() <= MAX_OPERANDS {
            return Ok(());
        }
        Err(OpError::too_many_operands(&self.expression.label()))
    }

    fn find(&self, name: &str, own: &'a [Op]) -> Option<&'a Op> {
        let in_catalog = NUMPY_NAMES.iter().find(|(numpy, _)| *numpy == name).map_or(name, |(_, ours)| ours);
        let own = own.iter().rfind(|op| op.name() == name);
        own.or_else(|| self.catalog.iter().find(|op| op.name() == in_catalog))
    }

    /// The function's position among the callees.
    fn callee(&mut self, name: &str, own: &'a [Op]) -> Result<usize, OpError> {
        let op = self.find(name, own).ok_or_else(|| OpError::UnknownFunction { name: name.to_owned() })?;
        let signature = op.signature();
        let plain = signature
            .parameters
            .iter()
            .all(|parameter| parameter.role == Role::Read && parameter.broadcasts());
        if op.is_text() || op.as_derivative().is_some() || !plain || signature.results.len() != 1 {
            let reason = "an expression can call only an `#[op]` with one result and no table, `&mut` or `#[index]` parameter";
            return Err(OpError::misuse(name, reason));
        }
        let callees = &mut self.expression.callees;
        let known = callees.iter().position(|known| known == op);
        Ok(known.unwrap_or_else(|| {
            callees.push(op.clone());
            callees.len() - 1
        }))
    }

    fn call(&mut self, name: &str, own: &'a [Op], arguments: Vec<Parsed>) -> Result<Parsed, OpError> {
        self.call_with(name, own, arguments, &[])
    }

    fn call_with(
        &mut self,
        name: &str,
        own: &'a [Op],
        mut arguments: Vec<Parsed>,
        keywords: &[Keyword],
    ) -> Result<Parsed, OpError> {
        let callee = self.callee(name, own)?;
        let op = self.expression.callees[callee].clone();
        let mut along = None;
        if op.is_rowwise() {
            let keywords = Keywords::of(&op, arguments.iter().map(|argument| &argument.term), keywords)?;
            arguments.extend(keywords.ddof.map(|ddof| Parsed::from(Term::Number(ddof))));
            along = Some(self.expression.keywords.len());
            self.expression.keywords.push(keywords);
        } else {
            Keyword::refuse_any(name, keywords)?;
        }
        OpError::check_arity(name, op.signature().parameters.len(), arguments.len())?;
        if let [Parsed { term: Term::Number(x), depth }] = arguments[..]
            && op.definition().in_catalog()
            && let Some(value) = fold::function(op.name(), x)
        {
            return Ok(Parsed { term: Term::Number(value), depth: deeper(depth)? });
        }
        let rule = match op.name() {
            _ if !op.definition().in_catalog() => Rule::Plain,
            "div" if name != "div" => Rule::TrueDivide,
            "pow" if matches!(arguments[1].term, Term::Number(Exact::Integer(..0))) => Rule::TrueDivide,
            "less" => Rule::Compare(Ordering::is_lt),
            "less_equal" => Rule::Compare(Ordering::is_le),
            "equal" => Rule::Compare(Ordering::is_eq),
            "not_equal" => Rule::Compare(Ordering::is_ne),
            "greater_equal" => Rule::Compare(Ordering::is_ge),
            "greater" => Rule::Compare(Ordering::is_gt),
            "minimum" | "fmin" => Rule::Bounds(&[Ordering::Greater, Ordering::Greater]),
            "maximum" | "fmax" => Rule::Bounds(&[Ordering::Less, Ordering::Less]),
            "clamp" => Rule::Bounds(&[Ordering::Equal, Ordering::Less, Ordering::Greater]),
            "add" => Rule::OnBools(self.callee("logical_or", &[])?),
            "mul" => Rule::OnBools(self.callee("logical_and", &[])?),
            "abs" | "floor" | "ceil" | "trunc" => Rule::OnBools(self.callee("copy", &[])?),
            "sub" | "neg" | "sign" => Rule::NoBools,
            "max" => Rule::OnBools(self.callee("any", &[])?),
            "min" => Rule::OnBools(self.callee("all", &[])?),
            "mean" | "var" | "logsumexp" | "softmax" | "log_softmax" => Rule::TrueDivide,
            _ => Rule::Plain,
        };
        let depth = deeper(arguments.iter().map(|argument| argument.depth).max().unwrap_or(0))?;
        self.count_operation()?;
        let arguments = arguments.into_iter().map(|argument| argument.term).collect();
        Ok(Parsed { term: Term::Call { callee, arguments, rule, along }, depth })
    }
}

fn deeper(depth: usize) -> Result<usize, OpError> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(OpError::TooDeep { limit: MAX_DEPTH }) }
}
