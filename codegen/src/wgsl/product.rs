//! The shader of a matrix product of plain floats, with its epilogue.

use kernsmith_templates::wgsl;
use serde_json::json;

use super::ops::{Ops, Printer};
use super::shader::{Encoder, Shader, THREADS};
use super::space::{Access, Lanes, Space};
use crate::dtype::DType;
use crate::gemm::{Activation, Operands, Part, Product, Scaling, Side, output_shape};
use crate::layout::{Layout, LayoutError, MAX_OPERANDS, Operand, Place};
use crate::op::signature::Role;
use crate::op::{Op, OpError, Program};

const TILE: usize = 64;
const DTYPES: [DType; 3] = [DType::F32, DType::F16, DType::BF16];
/// The output's place among the shader's operands, after those of A and B.
const OUT: usize = 2;

/// The statements that turn the product `x` into the output, and what they need.
struct Epilogue<'a> {
    /// Each with the layout in which it broadcasts to the output, if that is not its own.
    operands: Vec<(Operand<'a>, Option<Layout>)>,
    lines: Vec<String>,
    labels: Vec<&'a str>,
    programs: Vec<&'a Program>,
    /// The output's.
    rank: usize,
}

fn all<'a>(call: &Operands<'a>, wanted: Part) -> impl Iterator<Item = Operand<'a>> {
    call.parts
        .iter()
        .zip(call.operands)
        .filter(move |(part, _)| **part == wanted)
        .map(|(_, operand)| *operand)
}

fn refusal(what: impl std::fmt::Display) -> OpError {
    OpError::unsupported(format!("a product on WebGPU cannot have {what}"))
}

fn check_supported(call: &Operands, product: &Product) -> Result<(), OpError> {
    for format in [product.a.format, product.b.format, product.d.format] {
        if format.scaling() != Scaling::None || !DTYPES.contains(&format.code().dtype()) {
            return Err(refusal(format_args!("{format}; it takes f32, f16 and bf16")));
        }
    }
    use Part::*;
    match call
        .parts
        .iter()
        .find(|part| !matches!(part, Values(_) | Alpha | Beta | C | Accumulation | Bias | Extra))
    {
        Some(part) => Err(refusal(format_args!("`{}`", part.name()))),
        None if call.gating.is_some() => Err(refusal("a gate")),
        None => Ok(()),
    }
}

/// Checks a call, whose activations may call the caller's `ops`, and runs it.
pub fn product<E: Encoder>(encoder: &mut E, call: &Operands, ops: &[Op]) -> Result<(), E::Error> {
    let product = Product::new(call, ops, |_| 0)?;
    check_supported(call, &product)?;
    let shape = output_shape(call)?;
    let rank = shape.len();
    let mut epilogue = Epilogue { operands: vec![], lines: vec![], labels: vec![], programs: vec![], rank };

    // With its depth taken off, each of A and B broadcasts to the output.
    let mut depth_strides = vec![];
    for side in [Side::A, Side::B] {
        for matrix in all(call, Part::Values(side)) {
            let own = matrix.layout().map_or(&[][..], Layout::shape);
            depth_strides.push((side as usize, matrix.along(own, own.len() - 1).0));
            let start =
                |layout: &Layout| layout.slice(-1, ..1)?.transpose(-1, if side == Side::A { -1 } else { -2 });
            epilogue.add(matrix, start)?;
        }
    }
    all(call, Part::Values(Side::D)).try_for_each(|out| epilogue.add(out, |layout| Ok(*layout)).map(drop))?;
    epilogue.add_terms(call)?;
    epilogue.activate(call, &product)?;
    if epilogue.operands.len() > MAX_OPERANDS {
        return Err(refusal(format_args!("more than {MAX_OPERANDS} operands")).into());
    }

    let operands: Vec<Operand> = epilogue.operands.iter().map(relaid).collect();
    let mut space = Space::new(&operands);
    space.cover("columns", &operands, &shape, 1 << (rank - 1), Some(OUT));
    space.cover("rows", &operands, &shape, 1 << (rank - 2), Some(OUT));
    space.cover("items", &operands, &shape, (1 << (rank - 2)) - 1, Some(OUT));
    space.set_walk("depth", product.a.shape[2], &depth_strides);

    space.in_pieces(&["columns", "rows", "items"], encoder.limits().binding_bytes, &mut |piece| {
        let access = Access::new(piece, Lanes::single("columns"))?;
        let write = || {
            let mut ops = Ops::default();
            (0..)
                .zip(&epilogue.programs)
                .try_for_each(|(n, program): (usize, _)| ops.define(&format!("op{n}"), program))?;
            Ok(ops.finish()
                + &access.render(&[wgsl::PRODUCT], json!({ "tile": TILE, "epilogue": epilogue.lines }))?)
        };
        let steps: String = epilogue.labels.iter().flat_map(|&label| ["+", label]).collect();
        // Which argument of an op is the product shows only in the lines.
        let digest = blake3::hash(epilogue.lines.concat().as_bytes()).to_hex();
        let shader = Shader {
            name: format!("gemm{steps}#{}:{access}", &digest[..8]),
            programs: &epilogue.programs,
            interface: &access.interface,
            groups: piece.count("items")
                * piece.count("rows").div_ceil(TILE)
                * piece.count("columns").div_ceil(TILE),
            threads: THREADS,
            write: &write,
        };
        shader.dispatch(encoder)
    })
}

fn relaid<'s>((operand, layout): &'s (Operand, Option<Layout>)) -> Operand<'s> {
    match (operand.place, layout) {
        (Place::Memory { address, .. }, Some(layout)) => {
            Operand { place: Place::Memory { address, layout }, ..*operand }
        }
        _ => *operand,
    }
}

impl<'a> Epilogue<'a> {
    /// Gives the WGSL for its value.
    fn add(
        &mut self,
        operand: Operand<'a>,
        lay: impl FnOnce(&Layout) -> Result<Layout, LayoutError>,
    ) -> Result<String, OpError> {
        let layout = operand.layout().filter(|layout| !layout.is_empty()).map(lay).transpose();
        self.operands.push((operand, layout.map_err(|error| OpError::misuse("matmul", error.to_string()))?));
        Ok(format!("value{}(at)", self.operands.len() - 1))
    }

    /// A number, or one for each item of the batch.
    fn factor(&mut self, operand: Operand<'a>) -> Result<String, OpError> {
        let has_one_batch_axis = self.rank <= 3;
        let value = self.add(operand, |layout| match has_one_batch_axis || layout.len() == 1 {
            true => layout.reshape([layout.len(), 1, 1]),
            false => layout.unsqueeze(-1)?.unsqueeze(-1),
        })?;
        Ok(Printer::cast(&value, operand.dtype, DType::F32))
    }

    fn step(&mut self, label: &'a str, value: String) {
        self.labels.push(label);
        self.lines.push(format!("x = {value};"));
    }

    fn add_terms(&mut self, call: &Operands<'a>) -> Result<(), OpError> {
        for alpha in all(call, Part::Alpha) {
            let alpha = self.factor(alpha)?;
            self.step("scale", format!("mul_f32(x, {alpha})"));
        }
        for (beta, c) in all(call, Part::Beta).zip(all(call, Part::C)) {
            let [beta, c] = [self.factor(beta)?, self.add(c, |layout| Ok(*layout))?];
            self.step("add", format!("add_scaled(x, {beta}, {c})"));
        }
        for beta in all(call, Part::Accumulation) {
            let beta = self.factor(beta)?;
            self.step("accumulate", format!("add_scaled(x, {beta}, value{OUT}(at))"));
        }
        for bias in all(call, Part::Bias) {
            let bias = self.add(bias, |layout| layout.unsqueeze(-2))?;
            self.step("bias", format!("add_f32(x, {bias})"));
        }
        Ok(())
    }

    fn activate(&mut self, call: &Operands<'a>, product: &Product<'a>) -> Result<(), OpError> {
        let mut ops = product.user_ops();
        let mut extras = all(call, Part::Extra);
        for activation in call.activations {
            match (activation, if let Activation::Op { .. } = activation { ops.next() } else { None }) {
                (Activation::Relu, _) => self.step("relu", "select(x, 0.0, le_f32(x, 0.0))".to_owned()),
                (Activation::Gelu, _) => self.step("gelu", "gelu(x)".to_owned()),
                (_, Some((program, own))) => self.call(program, own, &mut extras)?,
                _ => return Err(refusal("that activation; write it as an op")),
            }
        }
        Ok(())
    }

    /// The product is the op's argument `own`.
    fn call(
        &mut self,
        program: &'a Program,
        own: usize,
        extras: &mut impl Iterator<Item = Operand<'a>>,
    ) -> Result<(), OpError> {
        let mut arguments = vec![];
        let mut positions = 0..;
        for (number, slot) in program.slots.iter().enumerate().filter(|(_, slot)| slot.role != Role::Write) {
            if slot.role != Role::Index && positions.next() == Some(own) {
                arguments.push("x".to_owned());
                continue;
            }
            let extra = if slot.role == Role::Index { None } else { extras.next() };
            let operand = program.operand(number, extra.map(|extra| extra.place), u8::MAX, self.rank)?;
            let dtype = extra.map_or(operand.dtype, |extra| extra.dtype);
            arguments.push(self.add(Operand { dtype, ..operand }, |layout| Ok(*layout))?);
        }
        let result = format!("op{}({}).r0", self.programs.len(), arguments.join(", "));
        let dtype = program.results().next().map_or(DType::F32, |result| result.dtype.compute());
        self.step(program.short_label(), Printer::cast(&result, dtype, DType::F32));
        self.programs.push(program);
        Ok(())
    }
}
