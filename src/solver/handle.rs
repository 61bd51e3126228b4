//! The requests, with their types.

use super::answers::{Cholesky, Eigh, Fit, Lu, Qr, Solved, Svd, Vectors};
use super::lstsq::{self, Fitted};
use super::matrices::Matrices;
use super::route::{Kind, Problem};
use super::tasks::{self, System};
use super::workbench::{DeviceBatch, Workbench};
use super::worker::Worker;
use super::{Array, Field, Request, Shutdown};
use crate::linalg::{Status, Transpose, Triangle};
use crate::{Device, Element, OpError, Result};

const DEFAULT_QUEUE: usize = 64;
const MAX_QUEUE: usize = 1 << 20;

/// A handle on a worker thread, which owns a stream, the library's handles and a workspace.
///
/// Clones share the worker, and it takes their requests in turn. It ends once every handle and request has gone.
///
/// `a` is `[m, n]`, or a batch `[batch, m, n]`. `b` is `[m]`, or for `nrhs` right-hand sides `[m, nrhs]` or
/// `[batch, m, nrhs]`; beside a batch of `a`, two axes mean `[batch, m]`. A single batch entry of either serves the
/// other's whole batch.
#[derive(Clone, Debug)]
pub struct Solver(Worker);

/// Where a request's answers go, and the batch axis that they have.
#[derive(Clone, Copy)]
struct Answers {
    batch: Option<usize>,
    on_device: bool,
}

impl Answers {
    /// Keeps the axes of a batch entry that are named: its rows, and its columns.
    fn array<T: Element>(self, matrices: Matrices, [has_rows, has_columns]: [bool; 2]) -> Result<Array<T>> {
        let [_, rows, columns] = matrices.shape();
        let sizes = [self.batch, has_rows.then_some(rows), has_columns.then_some(columns)];
        let shape: Vec<usize> = sizes.into_iter().flatten().collect();
        Array::from_tensor(matrices.into_tensor(), &shape, has_columns, self.on_device)
    }

    fn matrices<T: Element>(self, matrices: Matrices) -> Result<Array<T>> {
        self.array(matrices, [true, true])
    }

    fn vectors<T: Element>(self, matrices: Matrices) -> Result<Array<T>> {
        self.array(matrices, [true, false])
    }

    fn matrices_if<T: Element>(self, are_wanted: bool, matrices: Matrices) -> Result<Option<Array<T>>> {
        are_wanted.then(|| self.matrices(matrices)).transpose()
    }
}

impl Solver {
    /// Starts a worker on a new stream of `device`, with room for 64 requests to wait.
    pub fn new(device: &Device) -> Result<Solver> {
        Solver::with_queue(device, DEFAULT_QUEUE)
    }

    /// The same with room for 1 to 2^20 requests. Further ones stay pending until there is room.
    pub fn with_queue(device: &Device, requests: usize) -> Result<Solver> {
        if !(1..=MAX_QUEUE).contains(&requests) {
            return Err(OpError::misuse(
                "solver",
                format!("a queue holds 1 to 2^20 requests, not {requests}"),
            )
            .into());
        }
        Worker::start(device, requests).map(Solver)
    }

    /// Closes the queue for every clone. Requests that are in it finish, and all others fail with
    /// [`Error::Closed`](crate::Error::Closed).
    pub fn shutdown(&self) -> Shutdown {
        self.0.close()
    }

    /// Factors `a` as `q r`.
    pub fn qr<T: Field>(&self, a: impl Into<Array<T>>, vectors: Vectors) -> Request<Qr<T>> {
        self.factor(Kind::Qr, a.into(), move |bench, a, to| {
            let ([q, r], statuses) = tasks::qr(bench, a, vectors)?;
            Ok(Qr { q: to.matrices_if(vectors != Vectors::None, q)?, r: to.matrices(r)?, statuses })
        })
    }

    /// Solves least-squares problems as [`linalg::lstsq`](crate::linalg::lstsq) does.
    pub fn lstsq<T: Field>(&self, a: impl Into<Array<T>>, b: impl Into<Array<T>>) -> Request<Fit<T>> {
        self.solve(Kind::Lstsq, [a.into(), b.into()], move |bench, problem, [a, b], to| {
            let Fitted { x, residual, rank, condition, statuses } = lstsq::fit(bench, problem, [a, b])?;
            Ok(Fit {
                x: to.array(x, [true, problem.b_is_matrix])?,
                residual: to.array(residual, [problem.b_is_matrix, false])?,
                rank: rank.to_vec()?.into_iter().map(|rank| rank as usize).collect(),
                condition: condition.typed::<T::Real>()?.to_vec()?,
                statuses,
            })
        })
    }

    /// Factors `a`, which need not be square, with partial pivoting.
    pub fn lu<T: Field>(&self, a: impl Into<Array<T>>) -> Request<Lu<T>> {
        self.factor(Kind::Lu, a.into(), |bench, a, to| {
            let ([factors, pivots], statuses) = tasks::lu(bench, a)?;
            Ok(Lu { factors: to.matrices(factors)?, pivots: to.vectors(pivots)?, statuses })
        })
    }

    /// Solves `a x = b`, or the same with another form of `a`.
    pub fn lu_solve<T: Field>(
        &self,
        lu: &Lu<T>,
        transpose: Transpose,
        b: impl Into<Array<T>>,
    ) -> Request<Solved<T>> {
        let Lu { factors, pivots, statuses } = lu.clone();
        self.solve(Kind::LuSolve, [factors, b.into()], move |bench, problem, inputs, to| {
            let [items, rows, _] = problem.a;
            let pivots = bench.input(pivots, [items, rows, 1], true)?;
            solved(bench, problem, System::Lu(transpose, &pivots), inputs, &statuses, to)
        })
    }

    /// Factors a Hermitian positive definite `a`, of which it reads one triangle.
    pub fn cholesky<T: Field>(&self, a: impl Into<Array<T>>, triangle: Triangle) -> Request<Cholesky<T>> {
        self.factor(Kind::Cholesky, a.into(), move |bench, a, to| {
            let ([factor], statuses) = tasks::cholesky(bench, a, triangle)?;
            Ok(Cholesky { factor: to.matrices(factor)?, triangle, statuses })
        })
    }

    /// Solves `a x = b`.
    pub fn cholesky_solve<T: Field>(
        &self,
        cholesky: &Cholesky<T>,
        b: impl Into<Array<T>>,
    ) -> Request<Solved<T>> {
        let Cholesky { factor, triangle, statuses } = cholesky.clone();
        self.solve(Kind::CholeskySolve, [factor, b.into()], move |bench, problem, inputs, to| {
            solved(bench, problem, System::Cholesky(triangle), inputs, &statuses, to)
        })
    }

    /// Finds the singular values of `a`, and as many of its singular vectors as are wanted.
    pub fn svd<T: Field>(&self, a: impl Into<Array<T>>, vectors: Vectors) -> Request<Svd<T>> {
        let has_vectors = vectors != Vectors::None;
        self.factor(Kind::Svd { has_vectors }, a.into(), move |bench, a, to| {
            let ([u, s, vh], statuses) = tasks::svd(bench, a, vectors)?;
            Ok(Svd {
                u: to.matrices_if(has_vectors, u)?,
                s: to.vectors(s)?,
                vh: to.matrices_if(has_vectors, vh)?,
                statuses,
            })
        })
    }

    /// Finds the eigenvalues of a Hermitian `a`, of which it reads one triangle. Thin and full vectors are the same.
    pub fn eigh<T: Field>(
        &self,
        a: impl Into<Array<T>>,
        triangle: Triangle,
        vectors: Vectors,
    ) -> Request<Eigh<T>> {
        let has_vectors = vectors != Vectors::None;
        self.factor(Kind::Eigh, a.into(), move |bench, a, to| {
            let ([values, vectors], statuses) = tasks::eigh(bench, a, triangle, has_vectors)?;
            Ok(Eigh { values: to.vectors(values)?, vectors: to.matrices_if(has_vectors, vectors)?, statuses })
        })
    }

    fn factor<T: Field, A>(
        &self,
        kind: Kind,
        a: Array<T>,
        task: impl FnOnce(&mut Workbench, DeviceBatch, Answers) -> Result<A> + Send + 'static,
    ) -> Request<A> {
        self.0.request(Problem::new(kind, T::DTYPE, a.shape(), None), move |bench, problem| {
            let to = Answers { batch: problem.batch, on_device: a.is_on_device() };
            let input = bench.input(a, problem.a, false)?;
            task(bench, input, to)
        })
    }

    fn solve<T: Field, A>(
        &self,
        kind: Kind,
        [a, b]: [Array<T>; 2],
        task: impl FnOnce(&mut Workbench, &Problem, [DeviceBatch; 2], Answers) -> Result<A> + Send + 'static,
    ) -> Request<A> {
        self.0.request(Problem::new(kind, T::DTYPE, a.shape(), Some(b.shape())), move |bench, problem| {
            let to = Answers { batch: problem.batch, on_device: b.is_on_device() };
            let a = bench.input(a, problem.a, false)?;
            let b = bench.input(b, problem.b, !problem.b_is_matrix)?;
            task(bench, problem, [a, b], to)
        })
    }
}

fn solved<T: Field>(
    bench: &mut Workbench,
    problem: &Problem,
    system: System,
    [factors, b]: [DeviceBatch; 2],
    factored: &[Status],
    to: Answers,
) -> Result<Solved<T>> {
    let ([x], statuses) =
        tasks::solve(bench, system, [factors.view()?, b.view()?], factored, problem.items())?;
    Ok(Solved { x: to.array(x, [true, problem.b_is_matrix])?, statuses })
}
