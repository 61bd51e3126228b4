//! A pattern that is ready to be factored.

use std::fmt;
use std::sync::{Arc, OnceLock};

use kernsmith_codegen::linalg::{ItemKind, Operands, sparse};
use kernsmith_codegen::wgsl::linalg::{check_dtype, sparse::Shaders};

use super::factors::Factors;
use super::operands::operand;
use super::symbolic::{DenseRows, Symbolic};
use super::{Options, Pattern};
use crate::family::{Recorder, SkuSet};
use crate::{Arg, DType, Device, Layout, Result, Sku, Target};

/// A pattern, ready to have any values factored on a device. Clones are cheap.
#[derive(Clone)]
pub struct Analysis(Arc<Variants>);

struct Variants {
    pattern: Pattern,
    options: Options,
    plain: Arc<Symbolic>,
    /// These are made at their first use.
    plain_whole: OnceLock<Arc<Symbolic>>,
    damped: OnceLock<Arc<Symbolic>>,
    damped_whole: OnceLock<Arc<Symbolic>>,
}

impl Analysis {
    /// Orders the columns and lays out the work, on the CPU. It puts nothing on the device yet.
    pub fn new(device: &Device, pattern: &Pattern, options: &Options) -> Result<Analysis> {
        let [rows, columns] = pattern.shape;
        let plain = Symbolic::new(device, pattern, options, rows < columns, DenseRows::SetAside)?;
        Ok(Analysis(Arc::new(Variants {
            pattern: pattern.clone(),
            options: options.clone(),
            plain: Arc::new(plain),
            plain_whole: OnceLock::new(),
            damped: OnceLock::new(),
            damped_whole: OnceLock::new(),
        })))
    }

    /// Whether the factored matrix is A's adjoint, which it is if A is wide.
    pub fn is_adjoint(&self) -> bool {
        self.0.plain.is_adjoint
    }

    /// The height of the tree of fronts. A pass over it takes one to three launches a level.
    #[doc(hidden)]
    pub fn levels(&self) -> usize {
        self.0.plain.tree.schedule.levels.len()
    }

    /// The bytes of device memory that [`Analysis::factor`] needs at its peak, for a batch of `items` with no weights
    /// or damping.
    ///
    /// It allows for any rank. A solve then needs a few vectors' worth for each right-hand side.
    pub fn memory(&self, dtype: DType, items: usize) -> usize {
        Factors::peak_bytes(&self.0.plain, dtype, items, 0)
    }

    /// The kernels that factor any batch, apply its Q and solve with it, on any target.
    pub fn skus(&self, dtype: DType, target: Target) -> Result<Vec<Sku>> {
        let values = Arg::described(dtype, Layout::contiguous([1])?);
        Operands { call: "skus", operands: &[operand("values", &values)] }.batches([ItemKind::Vector])?;
        let mut listed = SkuSet::default();
        if target == Target::WEBGPU {
            check_dtype(dtype)?;
            let limits =
                Some(self.device().limits()).filter(|own| own.target == target).unwrap_or(target.into());
            Shaders::list(&mut Recorder::listing(&mut listed, limits, true))?;
        } else {
            sparse::kernels(dtype, target).try_for_each(|kernel| listed.add(&kernel, target))?;
        }
        Ok(listed.skus)
    }

    pub(super) fn device(&self) -> &Device {
        &self.0.plain.device
    }

    pub(super) fn pattern(&self) -> &Pattern {
        &self.0.pattern
    }

    pub(super) fn symbolic(&self, is_damped: bool, dense_rows: DenseRows) -> Result<&Arc<Symbolic>> {
        let variants = &*self.0;
        let slot = match (is_damped, dense_rows) {
            (false, DenseRows::SetAside) => return Ok(&variants.plain),
            (false, DenseRows::Factored) => &variants.plain_whole,
            (true, DenseRows::SetAside) => &variants.damped,
            (true, DenseRows::Factored) => &variants.damped_whole,
        };
        if let Some(symbolic) = slot.get() {
            return Ok(symbolic);
        }
        let is_adjoint = self.is_adjoint();
        let pattern =
            if is_damped { variants.pattern.with_diagonal(is_adjoint)? } else { variants.pattern.clone() };
        let symbolic = Symbolic::new(self.device(), &pattern, &variants.options, is_adjoint, dense_rows)?;
        Ok(slot.get_or_init(|| Arc::new(symbolic)))
    }
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = &self.0.plain;
        f.debug_struct("Analysis")
            .field("factored", &plain.shape)
            .field("is_adjoint", &plain.is_adjoint)
            .field("dense_rows", &plain.dense_rows.len())
            .field("fronts", &plain.tree.tables.fronts.len())
            .field("levels", &self.levels())
            .finish_non_exhaustive()
    }
}
