//! Sparse test matrices, in `Complex64`.

use fastrand::Rng;
use kernsmith::sparse::{Analysis, Factor, Options, Pattern, Qr};
use kernsmith::{Complex64, DType, Device};

use crate::linalg::oracle::{Dense, random, rounded};
use crate::linalg::stored::{Order, Stored};

#[derive(Clone)]
pub struct Sparse {
    pub shape: [usize; 2],
    pub entries: Vec<(usize, usize, Complex64)>,
}

impl Sparse {
    /// The entries are in no order, and some may repeat.
    pub fn random(rng: &mut Rng, dtype: DType, shape @ [m, n]: [usize; 2], count: usize) -> Sparse {
        let values = random(rng, dtype, if m * n == 0 { 0 } else { count }, 1);
        let entries = values.col_as_slice(0).iter().map(|&x| (rng.usize(..m), rng.usize(..n), x)).collect();
        Sparse { shape, entries }
    }

    /// The same with a diagonal that makes its rank full.
    pub fn full_rank(rng: &mut Rng, dtype: DType, shape @ [m, n]: [usize; 2], count: usize) -> Sparse {
        let mut a = Sparse::random(rng, dtype, shape, count);
        let mut rows = Vec::from_iter(0..m);
        rng.shuffle(&mut rows);
        let size = 4.0 + (count / m.min(n).max(1)) as f64;
        a.entries.extend((0..m.min(n)).map(|j| (rows[j], j, size.into())));
        a
    }

    /// The Laplacian of a grid, with zeros around it.
    pub fn grid(side: usize, dimensions: u32) -> Sparse {
        let n = side.pow(dimensions);
        let mut entries = vec![];
        for i in 0..n {
            entries.push((i, i, f64::from(2 * dimensions).into()));
            for step in (0..dimensions).map(|axis| side.pow(axis)).filter(|step| i / step % side > 0) {
                entries.extend([(i, i - step, (-1.0).into()), (i - step, i, (-1.0).into())]);
            }
        }
        Sparse { shape: [n, n], entries }
    }

    pub fn from_dense(a: &Dense) -> Sparse {
        let all = (0..a.nrows()).flat_map(|i| (0..a.ncols()).map(move |j| (i, j, a[(i, j)])));
        Sparse { shape: [a.nrows(), a.ncols()], entries: all.filter(|entry| entry.2 != 0.0.into()).collect() }
    }

    pub fn map(&self, change: impl Fn(usize, usize, Complex64) -> Complex64) -> Sparse {
        Sparse {
            shape: self.shape,
            entries: self.entries.iter().map(|&(i, j, x)| (i, j, change(i, j, x))).collect(),
        }
    }

    pub fn adjoint(&self) -> Sparse {
        let entries = self.entries.iter().map(|&(i, j, x)| (j, i, x.conj())).collect();
        Sparse { shape: [self.shape[1], self.shape[0]], entries }
    }

    pub fn times(&self, x: &Dense) -> Dense {
        let mut product = Dense::zeros(self.shape[0], x.ncols());
        for side in 0..x.ncols() {
            let from = x.col_as_slice(side);
            let to = product.col_as_slice_mut(side);
            for &(i, j, value) in &self.entries {
                let x = from[j];
                let y = &mut to[i];
                (y.re, y.im) =
                    (y.re + value.re * x.re - value.im * x.im, y.im + value.re * x.im + value.im * x.re);
            }
        }
        product
    }

    pub fn dense(&self) -> Dense {
        let mut a = Dense::zeros(self.shape[0], self.shape[1]);
        self.entries.iter().for_each(|&(i, j, x)| a[(i, j)] += x);
        a
    }

    /// The 1-norm, if no entries repeat.
    pub fn norm(&self) -> f64 {
        let mut sums = vec![0.0; self.shape[1]];
        self.entries.iter().for_each(|&(_, j, x)| sums[j] += x.norm());
        sums.into_iter().fold(0.0, f64::max)
    }

    pub fn values(&self, dtype: DType) -> Dense {
        rounded(dtype, &Dense::from_fn(self.entries.len(), 1, |k, _| self.entries[k].2))
    }

    pub fn pattern(&self) -> Pattern {
        let (rows, columns): (Vec<_>, Vec<_>) = self.entries.iter().map(|&(i, j, _)| (i, j)).unzip();
        Pattern::triplets(self.shape, &rows, &columns).unwrap()
    }

    /// As a batch of one.
    pub fn factor(
        &self,
        device: &Device,
        dtype: DType,
        options: &Options,
        tolerance: Option<f64>,
    ) -> (Analysis, Qr) {
        let analysis = Analysis::new(device, &self.pattern(), options).unwrap();
        let values = Stored::new(device, dtype, Order::Scattered, &[self.values(dtype)]);
        let qr =
            tolerance.into_iter().fold(analysis.factor(values.view(2)), Factor::tolerance).run().unwrap();
        (analysis, qr)
    }
}
