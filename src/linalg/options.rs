//! LAPACK's `side` and `trans`.

use kernsmith_codegen::linalg::Application;

/// Where Q stands in a product with C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Q C, so Q's order is the number of C's rows.
    Left,
    /// C Q, so its order is the number of C's columns.
    Right,
}

/// Which form of a matrix is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transpose {
    /// The matrix itself.
    No,
    /// Its transpose.
    Yes,
    /// Its conjugate transpose, which for Q is its inverse.
    Conjugate,
}

impl Transpose {
    pub(crate) fn application(self) -> Application {
        match self {
            Transpose::No => Application::PLAIN,
            Transpose::Yes => Application::PLAIN.transposed(),
            Transpose::Conjugate => Application::ADJOINT,
        }
    }
}
