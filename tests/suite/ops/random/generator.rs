//! Writes function bodies that are both ops and plain Rust, and in which plain Rust cannot panic.

use fastrand::Rng;

const SEED: u64 = 1;
const BODIES: usize = 24;

const VARIABLES: [(&str, &str); 5] = [("a", "i32"), ("b", "u8"), ("c", "i64"), ("x", "f32"), ("y", "f64")];

// In these patterns `#` is an expression of the type at hand and `@` is its variable; `$` is an expression of any
// number type, `?` a condition, and `~` a statement.
#[rustfmt::skip]
const INTEGER: &[&str] = &[
    "#.wrapping_add(#)", "#.wrapping_sub(#)", "#.wrapping_mul(#)", "#.wrapping_div(# | 1)", "(# % 7)", "(# ^ # & 85)",
    "(!#)", "(# >> (b & 7))", "#.rotate_left($ as u32)", "#.saturating_sub(#)", "#.max(#)",
];
#[rustfmt::skip]
const FLOAT: &[&str] = &[
    "(# + # * 0.1)", "(# - -#)", "(# * #)", "(# / #)", "(# % 3.5)", "#.abs().sqrt()", "#.round()", "#.mul_add(#, #)",
];
#[rustfmt::skip]
const ANY: &[&str] = &[
    "($ as T)", "(if ? { # } else { # })", "({ ~ # })", "({ let @ = #; @ })", "($, #).1",
    "(match b { 0 | 255 => #, 1..=9 if ? => #, n if n > 99 => n as T, _ => # })",
];
const CONDITION: &[&str] = &["(# < $ as T)", "(# >= $ as T)", "(# != #)", "(? && ?)", "(? || !?)", "(? ^ ?)"];
#[rustfmt::skip]
const STATEMENT: &[&str] = &[
    "@ = #;", "@ = #;", "@ ±= #;", "@ ±= { @ = #; # };", "(@, _, b) = (#, $, $ as u8);", "if ? { ~ } else { ~ }",
    "let mut @ = #;", "if ? && b > 200 { return (a, b, c, x, y); }",
    "for i in 0..b % 4 { ~ if ? { continue; } @ ±= i as T; }",
    "for i in (b % 3..=3).rev() { @ ±= i as T; if ? { break; } ~ }",
];

struct Generator(Rng);

impl Generator {
    fn any_variable(&mut self) -> (&'static str, &'static str) {
        VARIABLES[self.0.u8(..VARIABLES.len() as u8) as usize]
    }

    fn fill(&mut self, patterns: &[&str], variable: (&str, &str), depth: u32) -> String {
        let pattern = patterns[self.0.u8(..patterns.len() as u8) as usize];
        let (name, ty) = variable;
        let expand = |symbol: char| match (symbol, self.any_variable()) {
            ('#', _) => self.expression(variable, depth.saturating_sub(1)),
            ('$', other) => self.expression(other, depth.saturating_sub(1)),
            ('?', other) => {
                self.fill(&CONDITION[..if depth > 1 { 6 } else { 3 }], other, depth.saturating_sub(1))
            }
            ('~', other) => {
                self.fill(&STATEMENT[..if depth > 1 { 10 } else { 4 }], other, depth.saturating_sub(1))
            }
            ('@', _) => name.to_owned(),
            ('T', _) => ty.to_owned(),
            ('±', _) => if ty.starts_with('f') { "+" } else { "^" }.to_owned(),
            _ => symbol.to_string(),
        };
        pattern.chars().map(expand).collect()
    }

    fn expression(&mut self, variable: (&str, &str), depth: u32) -> String {
        match (depth, self.0.u8(..5)) {
            (0, 0) => format!("{}{}", self.0.u8(1..100), variable.1),
            (0, _) => variable.0.to_owned(),
            (_, 0 | 1) => self.fill(ANY, variable, depth),
            _ => self.fill(if variable.1.starts_with('f') { FLOAT } else { INTEGER }, variable, depth),
        }
    }
}

/// The text of bodies.in.
pub fn bodies() -> String {
    let mut generator = Generator(Rng::with_seed(SEED));
    let mut text = "// Written by generator.rs.\ncases! {\n".to_owned();
    for _ in 0..BODIES {
        text += "|a, b, c, x, y| {\n";
        for _ in 0..6 {
            let variable = generator.any_variable();
            text += &format!("  {}\n", generator.fill(STATEMENT, variable, 3));
        }
        text += "  (a, b, c, x, y)\n}\n";
    }
    text + "}\n"
}
