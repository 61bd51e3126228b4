//! Small random layers, stored as each maker stores them, and what they compute in `f64`.

use fastrand::Rng;
use kernsmith::gemm::{Linear, dequantize, quantize};
use kernsmith::{DType, Result, bf16, e4m3};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::layer::{Layer, input_format};

pub const NAME: &str = "model.layers.0.mlp";

const E4M3_MAX: f64 = 448.0;
const E2M1_MAGNITUDES: [f64; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
/// The greatest block scale times the greatest value.
const NVFP4_MAX: f64 = E4M3_MAX * 6.0;
const UE8M0_BIAS: u8 = 127;
/// gpt-oss's SwiGLU clamps at this limit, and has this slope within its sigmoid.
const GPT_OSS_LIMIT: f64 = 7.0;
const GPT_OSS_ALPHA: f64 = 1.702;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Maker {
    DeepSeek,
    Qwen,
    ModelOpt,
    CompressedTensors,
    GptOss,
}

/// Each form, with its number of experts. gpt-oss has no dense layers.
pub const FORMS: [(Maker, Option<usize>); 9] = [
    (Maker::DeepSeek, None),
    (Maker::DeepSeek, Some(5)),
    (Maker::Qwen, None),
    (Maker::Qwen, Some(5)),
    (Maker::ModelOpt, None),
    (Maker::ModelOpt, Some(5)),
    (Maker::CompressedTensors, None),
    (Maker::CompressedTensors, Some(5)),
    (Maker::GptOss, Some(5)),
];

pub struct Sample {
    /// A safetensors file.
    pub file: Vec<u8>,
    maker: Maker,
    /// Each expert's gate, up and down.
    experts: Vec<[Projection; 3]>,
}

/// Each row's weights and bias.
type Projection = Vec<(Vec<f64>, f64)>;

impl Sample {
    pub fn new(maker: Maker, experts: Option<usize>, [width, hidden]: [usize; 2]) -> Sample {
        let mut writer = Writer { random: Rng::with_seed(maker as u64), tensors: vec![] };
        let count = experts.unwrap_or(1);
        let names = ["gate_proj", "up_proj", "down_proj"];
        let experts = if maker == Maker::GptOss {
            let gate_up = writer.mxfp4(&format!("{NAME}.experts.gate_up_proj"), [count, 2 * hidden, width]);
            let down = writer.mxfp4(&format!("{NAME}.experts.down_proj"), [count, width, hidden]);
            let side = |rows: &[_], side| rows.iter().skip(side).step_by(2).cloned().collect();
            let experts = gate_up.chunks(2 * hidden).zip(down.chunks(width));
            experts.map(|(gate_up, down)| [side(gate_up, 0), side(gate_up, 1), down.to_vec()]).collect()
        } else {
            let expert = |number| {
                let folder = experts.map_or(String::new(), |_| format!("experts.{number}."));
                // The last number is about the greatest input.
                [
                    (names[0], [hidden, width], 1.0),
                    (names[1], [hidden, width], 1.0),
                    (names[2], [width, hidden], 8.0),
                ]
                .map(|(name, shape, range)| {
                    match (maker, format!("{NAME}.{folder}{name}")) {
                        (Maker::DeepSeek | Maker::Qwen, name) => writer.fp8(&name, shape, maker),
                        (_, name) => writer.nvfp4(&name, shape, range, maker),
                    }
                })
            };
            (0..count).map(expert).collect()
        };
        let views = writer.tensors.iter().map(|(name, dtype, shape, bytes)| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).expect("the bytes fill the shape"))
        });
        Sample { file: safetensors::serialize(views, None).expect("the header is small"), maker, experts }
    }

    /// The output of every expert for every token. Each GEMM's input is rounded as `layer` rounds it.
    pub fn outputs(&self, layer: &Layer, x: &[bf16]) -> Result<Vec<Vec<f64>>> {
        let [width, hidden] = layer.widths();
        let x = rounded(&layer.gate_up, x.iter().map(|x| x.to_f64()).collect(), width)?;
        let activate = |(gate, up): (f64, f64)| match self.maker {
            Maker::GptOss => {
                let gate = gate.min(GPT_OSS_LIMIT);
                let up = up.clamp(-GPT_OSS_LIMIT, GPT_OSS_LIMIT);
                gate / (1.0 + (-GPT_OSS_ALPHA * gate).exp()) * (up + 1.0)
            }
            _ => gate / (1.0 + (-gate).exp()) * up,
        };
        let output = |[gate, up, down]: &[Projection; 3]| {
            let activated = project(&x, gate).into_iter().zip(project(&x, up)).map(activate).collect();
            Ok(project(&rounded(&layer.down, activated, hidden)?, down))
        };
        self.experts.iter().map(output).collect()
    }
}

fn project(x: &[f64], rows: &Projection) -> Vec<f64> {
    let dot = |x: &[f64], (weights, bias): &(Vec<f64>, f64)| {
        x.iter().zip(weights).fold(*bias, |sum, (x, w)| sum + x * w)
    };
    x.chunks(rows[0].0.len()).flat_map(|x| rows.iter().map(move |row| dot(x, row))).collect()
}

fn rounded(linear: &Linear, x: Vec<f64>, width: usize) -> Result<Vec<f64>> {
    let Some(format) = input_format(linear) else {
        return Ok(x.into_iter().map(|x| bf16::from_f64(x).to_f64()).collect());
    };
    let singles: Vec<f32> = x.iter().map(|&x| x as f32).collect();
    let x = linear.weight.values.device().upload(&singles, [x.len() / width, width])?;
    let call = linear.input_scale.into_iter().fold(quantize(&x), |call, scale| call.tensor_scale(scale));
    let rounded = dequantize(&call.run(format)?).run(DType::F32)?.typed::<f32>()?;
    Ok(rounded.to_vec()?.into_iter().map(f64::from).collect())
}

/// Makes random quantised values and scales, of a size that keeps a GEMM's outputs near 1.
struct Writer {
    random: Rng,
    tensors: Vec<(String, Dtype, Vec<usize>, Vec<u8>)>,
}

impl Writer {
    fn put(&mut self, name: String, dtype: Dtype, shape: &[usize], bytes: impl IntoIterator<Item = u8>) {
        self.tensors.push((name, dtype, shape.to_vec(), bytes.into_iter().collect()));
    }

    /// Numbers from `least` to twice that, which `dtype` holds exactly.
    fn floats(&mut self, name: String, dtype: Dtype, shape: &[usize], least: f64) -> Vec<f64> {
        let count = shape.iter().product();
        let values: Vec<bf16> =
            (0..count).map(|_| bf16::from_f64(least * (1.0 + self.random.f64()))).collect();
        match dtype {
            Dtype::BF16 => self.put(name, dtype, shape, values.iter().flat_map(|x| x.to_le_bytes())),
            _ => self.put(name, dtype, shape, values.iter().flat_map(|x| x.to_f32().to_le_bytes())),
        }
        values.iter().map(|x| x.to_f64()).collect()
    }

    fn e4m3(&mut self, name: String, shape: [usize; 2], least: f64) -> Vec<f64> {
        let sample = |_| e4m3::from_f64(least + (E4M3_MAX - least) * self.random.f64());
        let values: Vec<e4m3> = (0..shape[0] * shape[1]).map(sample).collect();
        self.put(name, Dtype::F8_E4M3, &shape, values.iter().map(|code| code.to_bits()));
        values.iter().map(|code| code.to_f64()).collect()
    }

    fn e2m1(&mut self, name: String, shape: &[usize]) -> Vec<f64> {
        let bytes: Vec<u8> = (0..shape.iter().product()).map(|_| self.random.u8(..)).collect();
        self.put(name, Dtype::U8, shape, bytes.clone());
        let value = |code: u8| {
            let sign = if code < 8 { 1.0 } else { -1.0 };
            sign * E2M1_MAGNITUDES[usize::from(code % 8)]
        };
        bytes.iter().flat_map(|byte| [value(byte % 16), value(byte / 16)]).collect()
    }

    fn fp8(&mut self, name: &str, [n, k]: [usize; 2], maker: Maker) -> Projection {
        let values = self.e4m3(format!("{name}.weight"), [n, k], -E4M3_MAX);
        let dtype = if maker == Maker::Qwen { Dtype::BF16 } else { Dtype::F32 };
        let blocks = [n.div_ceil(128), k.div_ceil(128)];
        let scales =
            self.floats(format!("{name}.weight_scale_inv"), dtype, &blocks, 0.004 / (k as f64).sqrt());
        rows([n, k], |i, j| values[i * k + j] * scales[i / 128 * blocks[1] + j / 128], |_| 0.0)
    }

    fn nvfp4(&mut self, name: &str, [n, k]: [usize; 2], range: f64, maker: Maker) -> Projection {
        let named = |suffix| format!("{name}.{suffix}");
        let scales = self.e4m3(named("weight_scale"), [n, k / 16], 100.0);
        let own = 0.001 / (k as f64).sqrt();
        let input = range / NVFP4_MAX;
        let (values, tensor_scale) = if maker == Maker::ModelOpt {
            self.floats(named("input_scale"), Dtype::F32, &[], input);
            (
                self.e2m1(named("weight"), &[n, k / 2]),
                self.floats(named("weight_scale_2"), Dtype::F32, &[], own)[0],
            )
        } else {
            self.floats(named("input_global_scale"), Dtype::F32, &[1], 0.5 / input);
            let divisor = self.floats(named("weight_global_scale"), Dtype::F32, &[1], 0.5 / own)[0];
            (self.e2m1(named("weight_packed"), &[n, k / 2]), 1.0 / divisor)
        };
        rows([n, k], |i, j| values[i * k + j] * scales[(i * k + j) / 16] * tensor_scale, |_| 0.0)
    }

    /// Its outputs are larger, so that some reach the activation's limits.
    fn mxfp4(&mut self, name: &str, [experts, n, k]: [usize; 3]) -> Projection {
        let values = self.e2m1(format!("{name}_blocks"), &[experts, n, k / 32, 16]);
        let middle = UE8M0_BIAS - k.isqrt().ilog2() as u8;
        let exponents: Vec<u8> =
            (0..values.len() / 32).map(|_| self.random.u8(middle - 1..=middle + 1)).collect();
        self.put(format!("{name}_scales"), Dtype::U8, &[experts, n, k / 32], exponents.clone());
        let bias = self.floats(format!("{name}_bias"), Dtype::BF16, &[experts, n], 1.0);
        let scale = |at: usize| 2f64.powi(i32::from(exponents[at / 32]) - i32::from(UE8M0_BIAS));
        rows([experts * n, k], |i, j| values[i * k + j] * scale(i * k + j), |i| bias[i])
    }
}

fn rows([n, k]: [usize; 2], weight: impl Fn(usize, usize) -> f64, bias: impl Fn(usize) -> f64) -> Projection {
    (0..n).map(|i| ((0..k).map(|j| weight(i, j)).collect(), bias(i))).collect()
}
