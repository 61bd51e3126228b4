//! Products, in TFLOP/s.

use anyhow::{Result, ensure};
use kernsmith::gemm::{Code, Format, Scaling, matmul, quantize};
use kernsmith::{DType, Device};
use serde_json::json;

use super::{Section, sample};
use crate::matrix::Operand;
use crate::report::table;

/// As when a model decodes, where reading the weights takes the time.
const FEW_ROWS: usize = 16;

/// Of the input and of the weights.
pub type Formats = [Format; 2];

pub fn formats(text: &str) -> Result<Formats> {
    let (x, w) = text.split_once(':').unwrap_or((text, text));
    let formats: Formats = [x.parse()?, w.parse()?];
    let is_bare_fp4 = |format: &Format| format.code() == Code::E2M1 && format.scaling() == Scaling::None;
    ensure!(!formats.iter().any(is_bare_fp4), "FP4 is timed with scales; name mxfp4 or nvfp4");
    Ok(formats)
}

pub fn measure(device: &Device, side: usize, formats: &[Formats]) -> Result<Section> {
    let mut rows = vec![["x", "w", "M x N x K", "time", "TFLOP/s"].map(str::to_owned)];
    let mut results = vec![];
    for &[of_x, of_w] in formats {
        let w = operand(device, of_w, [side, side])?;
        for m in [side].into_iter().chain((side > FEW_ROWS).then_some(FEW_ROWS)) {
            let x = operand(device, of_x, [m, side])?;
            let mut y = device.zeros_of(DType::BF16, [m, side])?;
            let plan = matmul(x.matrix(), w.matrix()).to(&mut y).plan()?;
            let mut workspace = device.zeros::<u8>([plan.workspace_size()])?;
            let time = device
                .time(|| plan.run(matmul(x.matrix(), w.matrix()).to(&mut y).workspace(&mut workspace)))?;

            let speed = 2.0 * m as f64 * (side as f64).powi(2) / time.as_secs_f64() / 1e12;
            // The host's are thousandths at best.
            let digits = if speed < 1.0 { 5 } else { 1 };
            let [x, w] = [of_x, of_w].map(|format| format.to_string());
            results.push(json!({
                "case": "gemm",
                "formats": [x, w],
                "shape": [m, side, side],
                "seconds": time.as_secs_f64(),
                "tflop_per_second": speed,
            }));
            rows.push([
                x,
                w,
                format!("{m} x {side} x {side}"),
                format!("{time:.1?}"),
                format!("{speed:.digits$}"),
            ]);
        }
    }
    Ok((table(rows), results))
}

fn operand(device: &Device, format: Format, shape: [usize; 2]) -> Result<Operand> {
    Ok(match format.scaling() {
        Scaling::None => Operand::Dense(sample(device, format.code().dtype(), shape)?),
        _ => Operand::Quantized(quantize(&sample(device, DType::BF16, shape)?).run(format)?.into()),
    })
}
