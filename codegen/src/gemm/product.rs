//! A product whose operands have been checked, and the kernel that makes it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use arrayvec::ArrayVec;
use serde_json::json;

use super::epilogue::Epilogue;
use super::hopper::Tile;
use super::instance::Instance;
use super::portable::Blocking;
use super::{Activation, Code, Field, Format, Matrix, Operands, Part, Scaling, Side};
use crate::dtype::DType;
use crate::kernel::{Geometry, Launchable, Parameters, Source, Spec, Target, TensorMap, render};
use crate::op::OpError;

/// Every tile and every cluster of tiles has a height that divides this.
pub const ROW_UNIT: usize = 512;
/// Up to this many rows, decoding weights in registers beats expanding them in memory for wgmma.
const FEW_ROWS: usize = 128;

/// `D = epilogue(A Bᵀ)`. A and B have only the scales that change along K; the epilogue has the rest.
#[allow(missing_docs)]
pub struct Product<'a> {
    pub a: Matrix,
    pub b: Matrix,
    pub d: Matrix,
    /// The rows that its kernel makes. Unless that is all, they start and end at [`ROW_UNIT`]s or with the output.
    pub rows: Range<usize>,
    /// The multiprocessors that its kernel leaves free.
    pub spared: usize,
    pub(super) epilogue: Epilogue<'a>,
}

/// A kernel and its tiles. It serves any M.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Choice {
    Portable(Blocking),
    Hopper(Tile),
}

impl<'a> Product<'a> {
    /// The shape of the output of a call, whose two inputs it checks.
    pub fn output_shape(operands: &Operands) -> Result<ArrayVec<usize, 3>, OpError> {
        let (a, b, shape) = Product::inputs(operands)?;
        Ok(shape[usize::from(!a.batched && !b.batched)..].iter().copied().collect())
    }

    fn inputs(operands: &Operands) -> Result<(Matrix, Matrix, [usize; 3]), OpError> {
        let input = |side: Side| {
            let refusal = |rule: String| OpError::bad_operand(operands.call, Part::Values(side).name(), rule);
            if let Some(dtype @ (DType::F32 | DType::F64)) =
                operands.get(Part::Values(side)).map(|given| given.operand.dtype)
            {
                return Err(refusal(format!(
                    "is {dtype}; quantise it, cast it to bf16, or use cuBLAS for full precision"
                )));
            }
            let matrix = Matrix::new(operands, side)?;
            let Format { code, scaling } = matrix.format;
            if !matrix.runs_along_rows()
                && (code == Code::E2M1 || scaling.is_tiled() || scaling == Scaling::Vec128)
            {
                return Err(refusal(format!(
                    "is {}, whose blocks run along K, so it must be contiguous along K",
                    matrix.format
                )));
            }
            if scaling == Scaling::Vec128 && !matrix.shape.contains(&0) && !matrix.scales.0.is_multiple_of(16)
            {
                let rule = "must start at a multiple of 16 bytes".to_owned();
                return Err(OpError::bad_operand(operands.call, Part::Scales(side).name(), rule));
            }
            Ok(matrix)
        };
        let (a, b) = (input(Side::A)?, input(Side::B)?);
        let items = if a.shape[0] == 1 { b.shape[0] } else { a.shape[0] };
        if a.shape[2] != b.shape[2] || ![1, items].contains(&b.shape[0]) {
            let rule = format!(
                "is {:?} and `a` is {:?}; they must be [N, K] and [M, K], in one batch",
                b.given_shape(),
                a.given_shape()
            );
            return Err(OpError::bad_operand(operands.call, "b", rule));
        }
        let codes = [a.format.code, b.format.code];
        operands.require(
            !(codes.contains(&Code::F16) && codes.contains(&Code::BF16)),
            "f16 and bf16 do not mix; cast one",
        )?;
        let shape = [items, a.shape[1], b.shape[1]];
        Matrix::check_size(shape).map_err(|rule| OpError::bad_operand(operands.call, "out", rule))?;
        Ok((a, b, shape))
    }

    /// Checks a call. `allocate` gives the address of some bytes of workspace.
    pub fn new(
        operands: &Operands,
        activation: Activation<'a>,
        allocate: impl FnOnce(usize) -> u64,
    ) -> Result<Product<'a>, OpError> {
        let ((a, b, shape), d) = (Product::inputs(operands)?, Matrix::new(operands, Side::D)?);
        if d.shape != shape {
            let rule = format!(
                "holds {:?} codes, where {:?} are needed",
                d.given_shape(),
                Product::output_shape(operands)?
            );
            return Err(OpError::bad_operand(operands.call, "out", rule));
        }
        let epilogue = Epilogue::new(operands, [&a, &b, &d], activation, allocate)?;
        let [a, b] = [a, b].map(|matrix| matrix.with_scales_if(|scaling| scaling.block().is_some()));
        Ok(Product { a, b, d, rows: 0..shape[1], spared: 0, epilogue })
    }

    /// The address and the bytes of all that must be zero before the kernel starts.
    pub fn cleared(&self) -> &[(u64, usize)] {
        &self.epilogue.cleared
    }

    /// If there is a bias gradient: the address of `[items, strips of 16 rows, N]` sums, and where theirs goes.
    pub fn bias_gradient(&self) -> Option<(u64, Field)> {
        self.epilogue.bias_gradient
    }

    pub(super) fn formats(&self) -> [Format; 2] {
        [self.a.format, self.b.format]
    }

    /// The 16-bit type that holds both operands, with their tiled scales multiplied in. If an f16 operand
    /// meets MX scales, none does, and this is the type that it is split into.
    pub(super) fn half(&self) -> Code {
        let any = |holds: fn(&Format) -> bool| self.formats().iter().any(holds);
        let needs_range = any(|format| format.code == Code::BF16 || format.scaling == Scaling::Mx);
        // FP4 decodes faster to bf16, and FP8 to f16.
        if needs_range || !any(|format| format.code != Code::E2M1) { Code::BF16 } else { Code::F16 }
    }

    /// What wgmma multiplies, for A and for B.
    pub(super) fn wgmma_codes(&self) -> [Code; 2] {
        let is_fp8 =
            self.formats().iter().all(|format| format.code.bits() == 8 && !format.scaling.is_tiled());
        if is_fp8 { self.formats().map(|format| format.code) } else { [self.half(); 2] }
    }

    /// The rows that the rules plan for. Rounding them up keeps the kernels few.
    pub(super) fn planned_rows(&self) -> usize {
        self.rows.len().next_power_of_two().clamp(16, 8192)
    }

    /// The kernel that the rules choose, which is the portable one if `portable`.
    pub fn choose(&self, target: Target, portable: bool) -> Result<Choice, OpError> {
        if target.capability().is_some_and(|capability| capability < 80) {
            return Err(OpError::misuse("matmul", format!("it needs sm_80 or later, not {target}")));
        }
        let expands = self.wgmma_codes() != self.formats().map(|format| format.code);
        let splits =
            self.half() == Code::BF16 && self.formats().iter().any(|format| format.code == Code::F16);
        let suits_hopper = self.a.shape[2] > 0 && !splits && !(expands && self.planned_rows() <= FEW_ROWS);
        Ok(match target == Target::HOPPER && suits_hopper && !portable {
            true => Choice::Hopper(Tile::choose(self)),
            false => Choice::Portable(Blocking::choose(self)),
        })
    }

    /// `choice`, and then other tiles for the same kernel that are worth timing.
    pub fn candidates(&self, choice: Choice) -> Vec<Choice> {
        let rivals: Vec<Choice> = match choice {
            Choice::Portable(_) => Blocking::candidates(self).map(Choice::Portable).collect(),
            Choice::Hopper(_) => Tile::candidates(self).map(Choice::Hopper).collect(),
        };
        [choice].into_iter().chain(rivals.into_iter().filter(|rival| *rival != choice)).collect()
    }

    /// The type that tensor cores multiply in.
    pub fn math(&self, choice: Choice) -> DType {
        if let Choice::Hopper(_) = choice { self.wgmma_codes()[0] } else { self.half() }.dtype()
    }

    /// If the kernel cannot multiply a side's codes, or fetch them where they lie, puts room for others in their
    /// place. It returns what must fill that, for A and for B. `allocate` gives the address of some bytes of workspace.
    pub fn relocate(
        &mut self,
        choice: Choice,
        mut allocate: impl FnMut(usize) -> u64,
    ) -> [Option<Matrix>; 2] {
        let [a_code, b_code] = self.wgmma_codes();
        [(&mut self.a, a_code), (&mut self.b, b_code)].map(|(matrix, code)| {
            let given = *matrix;
            if matches!(choice, Choice::Hopper(_)) && given.format.code != code {
                *matrix = given.with_scales_if(Scaling::is_stepped).relocated(code, &mut allocate);
                return Some(given.with_scales_if(Scaling::is_tiled));
            }
            (!given.is_aligned())
                .then(|| std::mem::replace(matrix, given.relocated(given.format.code, &mut allocate)))
        })
    }

    /// The launch, once both operands are where it can fetch them.
    pub fn kernel(&self, choice: Choice, multiprocessors: usize) -> Kernel<'_> {
        let is_staged = matches!(choice, Choice::Hopper(tile) if tile.staging(self).is_some());
        Kernel {
            product: self,
            choice,
            multiprocessors,
            store: (!is_staged).then(|| Epilogue::store(&self.d)),
        }
    }
}

/// The launch that makes a product.
pub struct Kernel<'a> {
    product: &'a Product<'a>,
    choice: Choice,
    multiprocessors: usize,
    store: Option<Instance>,
}

impl Kernel<'_> {
    /// N and K, if they are constants of the kernel.
    fn fixed(&self) -> Option<[usize; 2]> {
        matches!(self.choice, Choice::Hopper(_)).then(|| [self.product.b.shape[1], self.product.b.shape[2]])
    }
}

impl Launchable for Kernel<'_> {
    fn geometry(&self) -> Geometry {
        match self.choice {
            Choice::Portable(blocking) => blocking.geometry(self.product),
            Choice::Hopper(tile) => tile.geometry(self.product, self.multiprocessors),
        }
    }

    fn tensor_maps(&self) -> ArrayVec<TensorMap, 3> {
        if let Choice::Hopper(tile) = self.choice {
            tile.tensor_maps(self.product).into()
        } else {
            ArrayVec::new()
        }
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        match self.choice {
            Choice::Portable(_) => Blocking::problem(self.product),
            Choice::Hopper(_) => Tile::problem(self.product),
        }
        .put(parameters);
        for step in self.product.epilogue.steps.iter().chain(&self.store) {
            parameters.next();
            step.put(parameters);
        }
        // A step with no members still has a byte.
        parameters.put([0]);
    }
}

impl Spec for Kernel<'_> {
    const FAMILY: &'static str = "gemm";

    fn render(&self) -> Result<Source, OpError> {
        let epilogue = &self.product.epilogue;
        let (header, mut variables) = match self.choice {
            Choice::Portable(blocking) => ("gemm/portable.cuh", blocking.variables(self.product)),
            Choice::Hopper(tile) => ("gemm/hopper.cuh", tile.variables(self.product)),
        };
        let op_headers = epilogue.program.iter().flat_map(|program| program.headers.iter().copied());
        variables["headers"] = op_headers.chain([header]).collect();
        variables["op"] = json!(epilogue.user_op());
        variables["steps"] =
            epilogue.declarations().chain(self.store.iter().map(Instance::declaration)).collect();
        Ok(Source::new(
            "product".to_owned(),
            render(Self::FAMILY, kernsmith_templates::PRODUCT, &variables)?,
            vec![],
        ))
    }
}

impl Hash for Kernel<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Product { a, b, d, epilogue, .. } = self.product;
        ([a.format, b.format, d.format], self.fixed(), self.choice, epilogue, &self.store).hash(state);
    }
}

impl fmt::Display for Kernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Product { a, b, d, epilogue, .. } = self.product;
        write!(f, "{},{}>{}:{}", a.format, b.format, d.format, self.choice)?;
        self.fixed().iter().try_for_each(|[n, k]| write!(f, ".n{n}.k{k}"))?;
        epilogue.fmt(f)?;
        self.store.iter().try_for_each(|store| write!(f, "+{store}"))
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Choice::Portable(blocking) => blocking.fmt(f),
            Choice::Hopper(tile) => tile.fmt(f),
        }
    }
}
