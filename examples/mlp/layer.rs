//! A gated MLP from a checkpoint, dense or a mixture of experts.

use kernsmith::gemm::{Checkpoint, Format, Gating, Job, Linear, Matmul, Matrix, matmul, quantize};
use kernsmith::{Arg, Device, Float, Result, op};

/// gpt-oss's variant of SwiGLU.
#[op]
fn clamped_swiglu<T: Float>(gate: T, up: T) -> T {
    let gate = gate.min(7.0);
    gate / (1.0 + (-1.702 * gate).exp()) * (up.max(-7.0).min(7.0) + 1.0)
}

pub struct Layer {
    pub gate_up: Linear,
    pub down: Linear,
    is_gpt_oss: bool,
}

impl Layer {
    /// `name` is such as `model.layers.0.mlp`.
    pub fn load(checkpoint: &Checkpoint, name: &str, device: &Device) -> Result<Layer> {
        let has =
            |start: &str| checkpoint.names().any(|tensor| tensor.starts_with(&format!("{name}.{start}")));
        let mut experts = (0..).take_while(|expert| has(&format!("experts.{expert}."))).count();
        // The router knows how many there should be, if some are in a shard that was not given.
        if experts > 0 && has("gate.weight") {
            let router = checkpoint.tensor(device, &format!("{name}.gate.weight"))?;
            experts = router.shape().first().map_or(experts, |&rows| rows.max(experts));
        }
        let load = |projections: &[&str]| {
            let under = |folder: String| {
                projections.iter().map(move |projection| format!("{name}.{folder}{projection}"))
            };
            match experts {
                0 => checkpoint.linear(device, under(String::new())),
                _ => {
                    checkpoint.experts(device, (0..experts).map(|expert| under(format!("experts.{expert}."))))
                }
            }
        };
        let (gate_up, down) = match has("experts.gate_up_proj") {
            true => (load(&["experts.gate_up_proj"])?, load(&["experts.down_proj"])?),
            false => (load(&["gate_proj", "up_proj"])?, load(&["down_proj"])?),
        };
        Ok(Layer { gate_up, down, is_gpt_oss: has("experts.gate_up_proj_blocks") })
    }

    /// How many there are, unless it is dense.
    pub fn experts(&self) -> Option<usize> {
        self.down.weight.shape().into_iter().rev().nth(2)
    }

    /// The widths of a token and of the hidden layer.
    pub fn widths(&self) -> [usize; 2] {
        *self.down.weight.shape().last_chunk().expect("a weight is a matrix")
    }

    /// Quantises the tokens, unless the first GEMM takes them as they are.
    pub fn quantize<'a>(&self, x: Arg<'a>, out: Matrix<'a>) -> Job<'a> {
        self.gate_up.input_scale.into_iter().fold(quantize(x), |call, scale| call.tensor_scale(scale)).to(out)
    }

    /// Gate and up, their bias, the activation, and quantising for the down projection, in one kernel.
    /// `routes` are the experts' offsets, and each row's token.
    pub fn gate_up<'a>(&'a self, x: Matrix<'a>, routes: Option<[Arg<'a>; 2]>, hidden: Matrix<'a>) -> Job<'a> {
        let mut call = project(x, &self.gate_up);
        if let Some([offsets, tokens]) = routes {
            call = call.grouped(offsets).gather(tokens);
        }
        if let Some(scale) = self.down.input_scale {
            call = call.d_scale(scale.recip());
        }
        match self.is_gpt_oss {
            true => call.gated(Gating::Interleaved, clamped_swiglu::op(), []).to(hidden),
            false => call.swiglu(Gating::Halves).to(hidden),
        }
    }

    pub fn down<'a>(&'a self, hidden: Matrix<'a>, offsets: Option<Arg<'a>>, out: Matrix<'a>) -> Job<'a> {
        offsets.into_iter().fold(project(hidden, &self.down), Matmul::grouped).to(out)
    }
}

fn project<'a>(x: Matrix<'a>, linear: &'a Linear) -> Matmul<'a> {
    linear.bias.iter().fold(matmul(x, &linear.weight), Matmul::bias)
}

/// What its makers quantise a projection's input to. With none it stays in `bf16`.
pub fn input_format(linear: &Linear) -> Option<Format> {
    match linear.weight.format {
        Format::FP8_BLOCK128 | Format::FP8_VEC128 => Some(Format::FP8_VEC128),
        _ => linear.input_scale.map(|_| Format::NVFP4),
    }
}
