//! The keywords of a call of a row op, with NumPy's and SciPy's defaults.

use super::Term;
use super::lex::{Kind, Token, eat};
use crate::layout::MAX_RANK;
use crate::op::{Op, OpError};
use crate::value::Exact;

/// These are over all axes unless told otherwise. Any other row op is over the last.
#[rustfmt::skip]
const OVER_ALL_AXES: &[&str] = &[
    "sum", "prod", "mean", "var", "max", "min", "argmax", "argmin", "any", "all", "logsumexp",
    "cumsum", "cumprod", "softmax", "log_softmax",
];
/// Over all axes, these give their result as one axis.
const FLATTENING: &[&str] = &["cumsum", "cumprod"];
const NEEDING_ELEMENTS: &[&str] = &["max", "min", "argmax", "argmin"];
/// Its last parameter is the keyword `ddof`.
const VARIANCE: &str = "var";

/// `name=value`
pub(super) struct Keyword<'a> {
    name: Token<'a>,
    value: Setting,
}

enum Setting {
    None,
    Bool(bool),
    Number(Exact),
    Tuple(Vec<Exact>),
}

/// What a call's keywords come to.
#[derive(Clone)]
pub(super) struct Keywords {
    /// A negative one counts from the end. With no list it is all of them.
    pub axes: Option<Vec<i128>>,
    pub keep_dims: bool,
    pub flattens: bool,
    pub needs_elements: bool,
    pub ddof: Option<Exact>,
}

fn signed_number(tokens: &mut &[Token]) -> Result<Exact, OpError> {
    let sign = if eat(tokens, "-") { -1 } else { 1 };
    let number = match tokens[0].kind {
        Kind::Number(Exact::Integer(n)) => Exact::Integer(sign * n),
        Kind::Number(Exact::Float(x)) => Exact::Float(sign as f64 * x),
        _ => return Err(tokens[0].unexpected("a number, a tuple of them, `None`, `True` or `False`")),
    };
    *tokens = &tokens[1..];
    Ok(number)
}

impl<'a> Keyword<'a> {
    /// The tokens start with its name and `=`, and are moved past it.
    pub fn parse(tokens: &mut &[Token<'a>]) -> Result<Keyword<'a>, OpError> {
        let name = tokens[0];
        *tokens = &tokens[2..];
        let value = if eat(tokens, "None") {
            Setting::None
        } else if eat(tokens, "True") {
            Setting::Bool(true)
        } else if eat(tokens, "False") {
            Setting::Bool(false)
        } else if eat(tokens, "(") {
            let mut numbers = vec![];
            while !eat(tokens, ")") {
                numbers.push(signed_number(tokens)?);
                if !eat(tokens, ",") && tokens[0].text != ")" {
                    return Err(tokens[0].unexpected("`,` or `)`"));
                }
            }
            Setting::Tuple(numbers)
        } else {
            Setting::Number(signed_number(tokens)?)
        };
        Ok(Keyword { name, value })
    }

    /// For a function that is not a row op.
    pub fn refuse_any(function: &str, keywords: &[Keyword]) -> Result<(), OpError> {
        keywords
            .first()
            .map_or(Ok(()), |first| Err(first.name.error(format!("`{function}` takes no keywords"))))
    }

    /// The one axis or `None` that is given, if either is, to a function that has no other keyword.
    pub fn only_axis(function: &str, keywords: &[Keyword]) -> Result<Option<Option<isize>>, OpError> {
        let mut found = None;
        for Keyword { name, value } in keywords {
            found = Some(match (name.text, value) {
                ("axis", _) if found.is_some() => return Err(name.error("`axis` is given twice")),
                ("axis", Setting::None) => None,
                ("axis", &Setting::Number(Exact::Integer(axis))) => {
                    Some(axis.try_into().unwrap_or(isize::MAX))
                }
                ("axis", _) => return Err(name.error("`axis` is an integer or `None`")),
                (text, _) => return Err(name.error(format!("`{function}` has no keyword `{text}`"))),
            });
        }
        Ok(found)
    }

    fn axes(&self) -> Result<Option<Vec<i128>>, OpError> {
        let refusal =
            || self.name.error(format!("`axis` is an integer, a tuple of at most {MAX_RANK}, or `None`"));
        let numbers = match &self.value {
            Setting::None => return Ok(None),
            Setting::Number(number) => std::slice::from_ref(number),
            Setting::Tuple(numbers) if numbers.len() <= MAX_RANK => numbers,
            _ => return Err(refusal()),
        };
        let integer = |number: &Exact| if let Exact::Integer(n) = *number { Ok(n) } else { Err(refusal()) };
        numbers.iter().map(integer).collect::<Result<_, _>>().map(Some)
    }

    fn flag(&self) -> Result<bool, OpError> {
        match self.value {
            Setting::Bool(flag) => Ok(flag),
            Setting::Number(Exact::Integer(n @ 0..=1)) => Ok(n == 1),
            _ => Err(self.name.error(format!("`{}` is `True` or `False`", self.name.text))),
        }
    }

    fn number(&self) -> Result<Exact, OpError> {
        let Setting::Number(number) = self.value else {
            return Err(self.name.error(format!("`{}` is a number", self.name.text)));
        };
        Ok(number)
    }
}

fn is_among(op: &Op, names: &[&str]) -> bool {
    op.definition().in_catalog() && names.contains(&op.name())
}

impl Keywords {
    /// How many arguments come before the keywords.
    pub fn positional_count(op: &Op) -> usize {
        op.signature().parameters.len() - usize::from(is_among(op, &[VARIANCE]))
    }

    /// Checks a call of the row op `op`.
    pub fn of<'t>(
        op: &Op,
        arguments: impl ExactSizeIterator<Item = &'t Term>,
        given: &[Keyword],
    ) -> Result<Keywords, OpError> {
        let name = op.name();
        let signature = op.signature();
        if arguments.len() == 2 && is_among(op, OVER_ALL_AXES) {
            let pairwise = if is_among(op, &["max", "min"]) {
                format!(", or `{name}imum(a, b)`")
            } else {
                String::new()
            };
            return Err(OpError::misuse(
                name,
                format!("it takes one array; write `{name}(x, axis=1)`{pairwise}"),
            ));
        }
        OpError::check_arity(name, Keywords::positional_count(op), arguments.len())?;
        if !arguments.enumerate().any(|(slot, term)| signature.rows.contains(slot) && term.has_variable()) {
            return Err(OpError::misuse(name, "it works along an array, and is given only numbers"));
        }

        let gives_scalar = !signature.rows.contains(signature.parameters.len());
        let mut keywords = Keywords {
            axes: if is_among(op, OVER_ALL_AXES) { None } else { Some(vec![-1]) },
            keep_dims: false,
            flattens: false,
            needs_elements: is_among(op, NEEDING_ELEMENTS),
            ddof: is_among(op, &[VARIANCE]).then_some(Exact::Integer(0)),
        };
        for (position, keyword) in given.iter().enumerate() {
            match keyword.name.text {
                text if given[..position].iter().any(|earlier| earlier.name.text == text) => {
                    return Err(keyword.name.error(format!("`{text}` is given twice")));
                }
                "axis" => keywords.axes = keyword.axes()?,
                "keepdims" if gives_scalar => keywords.keep_dims = keyword.flag()?,
                "ddof" if keywords.ddof.is_some() => keywords.ddof = Some(keyword.number()?),
                text => return Err(keyword.name.error(format!("`{name}` has no keyword `{text}`"))),
            }
        }
        keywords.flattens = keywords.axes.is_none() && is_among(op, FLATTENING);
        Ok(keywords)
    }
}

impl Term {
    fn has_variable(&self) -> bool {
        match self {
            Term::Variable(_) | Term::Whole { .. } => true,
            Term::Number(_) | Term::Bool(_) => false,
            Term::Cast(_, operand) | Term::Unrounded(_, operand) => operand.has_variable(),
            Term::Call { arguments, along, .. } => {
                along.is_some() || arguments.iter().any(Term::has_variable)
            }
        }
    }
}
