//! Splits an expression into tokens.

use crate::op::OpError;
use crate::value::Exact;

/// Longer symbols come before those that they start with.
const SYMBOLS: &[&str] = &[
    "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+", "-", "*", "/", "%", "&", "|", "^", "~", "<", ">",
    "(", ")", ",", "=",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Name,
    Number(Exact),
    Symbol,
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// In characters, from 1.
    pub column: usize,
}

impl Token<'_> {
    pub fn error(&self, message: impl Into<String>) -> OpError {
        OpError::Syntax { column: self.column, message: message.into() }
    }

    pub fn unexpected(&self, expected: &str) -> OpError {
        let found = if self.kind == Kind::End { "the end".to_owned() } else { format!("`{}`", self.text) };
        self.error(format!("expected {expected}, found {found}"))
    }
}

/// Takes the next token, if it is `text`.
pub(super) fn eat(tokens: &mut &[Token], text: &str) -> bool {
    let is_next = tokens[0].text == text;
    *tokens = &tokens[usize::from(is_next)..];
    is_next
}

/// The last token is always `End`.
pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>, OpError> {
    let mut tokens = vec![];
    let mut rest = text;
    let mut column = 1;
    while let Some(first) = rest.chars().next() {
        let mut token = Token { kind: Kind::Symbol, text: &rest[..first.len_utf8()], column };
        if first.is_ascii_digit() || first == '.' {
            token.text = &rest[..number_length(rest)];
            let number = number(token.text).ok_or_else(|| token.error(number_advice(token.text)))?;
            token.kind = Kind::Number(number);
        } else if is_word(first) {
            token = Token {
                kind: Kind::Name,
                text: &rest[..rest.find(|c| !is_word(c)).unwrap_or(rest.len())],
                column,
            };
        } else if let Some(symbol) = SYMBOLS.iter().find(|&&symbol| rest.starts_with(symbol)) {
            token.text = symbol;
        } else if !is_blank(first) {
            return Err(token.error(format!("`{}` has no meaning here", first.escape_debug())));
        }
        rest = &rest[token.text.len()..];
        column += token.text.chars().count();
        if !is_blank(first) {
            tokens.push(token);
        }
    }
    tokens.push(Token { kind: Kind::End, text: "", column });
    Ok(tokens)
}

/// The tokens, with a space only where two would otherwise run together.
pub(super) fn compact(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens {
        if text.ends_with(|c| is_word(c) || c == '.') && token.text.starts_with(|c| is_word(c) || c == '.') {
            text.push(' ');
        }
        text += token.text;
    }
    text
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Text read from a file may start with a byte-order mark.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

fn number_length(text: &str) -> usize {
    let hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    let signs_exponent = |at: usize| !hexadecimal && text[..at].ends_with(['e', 'E']);
    let belongs =
        |&(at, c): &(usize, char)| is_word(c) || c == '.' || (matches!(c, '+' | '-') && signs_exponent(at));
    text.char_indices().find(|entry| !belongs(entry)).map_or(text.len(), |(at, _)| at)
}

fn number(text: &str) -> Option<Exact> {
    let digits = text.replace('_', "").to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
        .iter()
        .find_map(|&(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)));
    match (prefixed, digits.strip_suffix('j')) {
        (Some((digits, radix)), _) => {
            u64::from_str_radix(digits, radix).ok().map(|n| Exact::Integer(n.into()))
        }
        (None, Some(imaginary)) => imaginary.parse().ok().map(|im| Exact::Complex(0.0, im)),
        _ if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            digits.parse::<u64>().ok().map(|n| Exact::Integer(n.into()))
        }
        _ => digits.parse().ok().map(Exact::Float),
    }
}

fn number_advice(text: &str) -> String {
    match text.strip_prefix('.') {
        Some(name) if name.starts_with(char::is_alphabetic) => {
            format!("expressions have no methods or modules; write `{name}(x)`")
        }
        _ if text.bytes().all(|byte| byte.is_ascii_digit()) => {
            "an integer must fit 64 bits; add `.0` for a float".to_owned()
        }
        _ => format!("`{text}` is not a number"),
    }
}
