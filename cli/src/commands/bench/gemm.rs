//! GEMMs, in TFLOP/s.

use anyhow::{Result, ensure};
use kernsmith::gemm::{Code, Format, Scaling, matmul, quantize};
use kernsmith::{DType, Device};
use serde_json::json;

use super::{Section, sample};
use crate::matrix::Operand;
use crate::report::table;

/// As when a model decodes, where reading the weights takes the time.
const DECODE_ROWS: usize = 16;

/// Of the input and of the weights.
pub type Formats = [Format; 2];

pub fn formats(text: &str) -> Result<Formats> {
    let (x, w) = text.split_once(':').unwrap_or((text, text));
    let formats: Formats = [x.parse()?, w.parse()?];
    let is_bare_fp4 = |format: &Format| format.code() == Code::E2M1 && format.scaling() == Scaling::None;
    ensure!(!formats.iter().any(is_bare_fp4), "FP4 is timed with scales; name mxfp4 or nvfp4");
    Ok(formats)
}

pub fn measure(device: &Device, size: usize, formats: &[Formats]) -> Result<Section> {
    let mut rows = vec![["x", "w", "M x N x K", "time", "TFLOP/s"].map(str::to_owned)];
    let mut results = vec![];
    for &[x_format, w_format] in formats {
        let w = operand(device, w_format, [size, size])?;
        for m in [size].into_iter().chain((size > DECODE_ROWS).then_some(DECODE_ROWS)) {
            let x = operand(device, x_format, [m, size])?;
            let mut y = device.zeros_of(DType::BF16, [m, size])?;
            let plan = matmul(x.matrix(), w.matrix()).to(&mut y).plan()?;
            let mut workspace = device.zeros::<u8>([plan.workspace_size()])?;
            let time = device
                .time(|| plan.run(matmul(x.matrix(), w.matrix()).to(&mut y).workspace(&mut workspace)))?;

            let flops = 2.0 * m as f64 * (size as f64).powi(2);
            let tflops = flops / time.as_secs_f64() / 1e12;
            // The host's are thousandths at best.
            let digits = if tflops < 1.0 { 5 } else { 1 };
            let [x, w] = [x_format, w_format].map(|format| format.to_string());
            results.push(json!({
                "case": "gemm",
                "formats": [x, w],
                "shape": [m, size, size],
                "seconds": time.as_secs_f64(),
                "tflop_per_second": tflops,
            }));
            rows.push([
                x,
                w,
                format!("{m} x {size} x {size}"),
                format!("{time:.1?}"),
                format!("{tflops:.digits$}"),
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
