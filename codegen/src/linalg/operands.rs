//! Checks a call's operands, and sees each as a [`Batch`].

use super::Batch;
use crate::dtype::DType;
use crate::layout::Operand;
use crate::op::OpError;

const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::C32, DType::C64];
/// Kernels count rows, columns and teams in 32 bits.
const MAX_COUNT: usize = 1 << 30;
/// Keeps the sum of a workspace's parts far from overflow.
const MAX_ELEMENTS: usize = 1 << 40;

/// What one item of an operand is. Its value is the number of axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ItemKind {
    Scalar,
    Vector,
    Matrix,
}

/// The operands of one call.
#[allow(missing_docs)]
pub struct Operands<'a> {
    pub call: &'static str,
    pub operands: &'a [Operand<'a>],
}

impl Operands<'_> {
    /// The dtype that the call computes in, which is its first operand's.
    pub fn dtype(&self) -> Result<DType, OpError> {
        match self.operands[0].dtype {
            found if DTYPES.contains(&found) => Ok(found),
            found => {
                Err(OpError::UnsupportedDType { op: self.call.to_owned(), found, supported: DTYPES.into() })
            }
        }
    }

    /// An operand's shape; a plain number has none.
    pub fn shape(&self, position: usize) -> &[usize] {
        self.operands[position].layout().map_or(&[], |layout| layout.shape())
    }

    /// Fails unless `holds`, saying what the operand must do.
    pub fn require(
        &self,
        position: usize,
        holds: bool,
        rule: impl FnOnce() -> String,
    ) -> Result<(), OpError> {
        if holds {
            return Ok(());
        }
        let rule = format!("must {}, and its shape is {:?}", rule(), self.shape(position));
        Err(OpError::bad_operand(self.call, self.operands[position].name, rule))
    }

    /// Refuses a tolerance that is no fraction.
    pub fn check_tolerance(&self, tolerance: Option<f64>) -> Result<(), OpError> {
        tolerance.filter(|tolerance| !(0.0..1.0).contains(tolerance)).map_or(Ok(()), |bad| {
            Err(OpError::misuse(
                self.call,
                format!("the tolerance must be at least 0 and under 1, not {bad}"),
            ))
        })
    }

    /// Refuses a damping that is negative or not finite.
    pub fn check_damping(&self, damping: Option<f64>) -> Result<(), OpError> {
        damping.filter(|damping| !(0.0..f64::INFINITY).contains(damping)).map_or(Ok(()), |bad| {
            Err(OpError::misuse(self.call, format!("the damping must be finite and at least 0, not {bad}")))
        })
    }

    /// The first operands, all in the call's dtype.
    pub fn batches<const N: usize>(&self, forms: [ItemKind; N]) -> Result<[Batch; N], OpError> {
        let dtype = self.dtype()?;
        self.typed_batches(forms.map(|form| (dtype, form)))
    }

    /// The first operands, with one number of items. An input that has a single item is repeated.
    pub fn typed_batches<const N: usize>(
        &self,
        kinds: [(DType, ItemKind); N],
    ) -> Result<[Batch; N], OpError> {
        let mut batches = [self.batch(0, kinds[0])?; N];
        for position in 1..N {
            batches[position] = self.batch(position, kinds[position])?;
        }
        let items = batches.iter().map(|batch| batch.items).find(|&items| items != 1).unwrap_or(1);
        for (position, batch) in batches.iter_mut().enumerate() {
            let repeats = batch.items == 1 && !self.operands[position].role.writes();
            self.require(position, repeats || batch.items == items, || format!("have a batch of {items}"))?;
            batch.items = items;
            let lines = items.saturating_mul(batch.columns.max(1));
            let fits =
                lines.max(batch.rows).max(batch.columns) <= MAX_COUNT && lines * batch.rows <= MAX_ELEMENTS;
            self.require(position, fits, || {
                "have at most 2^30 rows, and in the whole batch at most 2^30 items, 2^30 columns and 2^40 elements".into()
            })?;
        }
        Ok(batches)
    }

    fn batch(&self, position: usize, (dtype, form): (DType, ItemKind)) -> Result<Batch, OpError> {
        let operand = &self.operands[position];
        OpError::check_dtype(self.call, operand.name, dtype, operand.dtype)?;
        let Some(layout) = operand.layout() else {
            let rule = "must be a tensor or a view, not a plain number".to_owned();
            return Err(OpError::bad_operand(self.call, operand.name, rule));
        };
        let rank = layout.shape().len();
        let axes = form as usize;
        self.require(position, rank == axes || rank == axes + 1, || {
            format!("be a {} or a batch of them", ["number", "vector", "matrix"][axes])
        })?;
        let (mut sizes, mut strides) = ([1; 3], [0; 3]);
        for (axis, slot) in (axes + 1 - rank..=axes).enumerate() {
            sizes[slot] = layout.shape()[axis];
            strides[slot] = operand.along(layout.shape(), axis).0;
        }
        let [items, rows, columns] = sizes;
        Ok(Batch { dtype, address: operand.start(0), items, rows, columns, strides })
    }
}
