//! Pieces of C++ on their way into a function.

/// Statements to run, and then an expression without side effects for each scalar of the value.
#[derive(Default)]
pub(super) struct Code {
    pub statements: Vec<String>,
    pub values: Vec<String>,
}

impl Code {
    pub fn value(expression: String) -> Code {
        Code { statements: vec![], values: vec![expression] }
    }

    pub fn statement(statement: &str) -> Code {
        Code { statements: vec![statement.to_owned()], values: vec![] }
    }

    /// Replaces the values by one expression made from them.
    pub fn map(self, make: impl FnOnce(&[String]) -> String) -> Code {
        Code { values: vec![make(&self.values)], statements: self.statements }
    }

    /// Adds `opening {`, `body` indented, and `}`.
    pub fn push_block(&mut self, opening: &str, body: Vec<String>) {
        match self.statements.last_mut() {
            Some(closing) if opening == "else" => *closing += " else {",
            _ => self.statements.push(format!("{opening} {{")),
        }
        self.statements.extend(body.into_iter().map(|statement| format!("  {statement}")));
        self.statements.push("}".to_owned());
    }

    /// The statements, then one that stores each value in its place.
    pub fn stored_in(mut self, places: &[String]) -> Vec<String> {
        let stores =
            places.iter().zip(&self.values).map(|(place, value)| format!("{place} = {};", bare(value)));
        self.statements.extend(stores);
        self.statements
    }
}

/// An expression without the parentheses around the whole of it.
pub(super) fn bare(expression: &str) -> &str {
    // Only operators open with a parenthesis, and they always close the whole.
    expression.strip_prefix('(').and_then(|inner| inner.strip_suffix(')')).unwrap_or(expression)
}

pub(super) fn argument_list(values: &[String]) -> String {
    values.iter().map(|value| bare(value)).collect::<Vec<_>>().join(", ")
}
