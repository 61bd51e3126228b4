use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use kernsmith::{Arg, Cache, Compiler, Config, DType, Layout, Sku, Stats, Target, catalog};
use serde_json::{Value, json};

use super::bundle::kernels_in;
use crate::operands::{alike, argument_dtypes, op_named};
use crate::report::{Report, fields, names};

const DEFAULT_TARGET: Target = Target::sm(90);
const DEFAULT_SHAPE: &[usize] = &[1 << 20];
const DEFAULT_ROWS_SHAPE: &[usize] = &[4096, 4096];

#[derive(Args)]
pub struct Inspect {
    /// An expression, the name of a catalog op, or the name of a SKU
    #[arg(allow_hyphen_values = true)]
    expr: String,

    /// The operands' dtype, or one for each, as in f16,f32 [default: f32]
    #[arg(long = "dtype", value_name = "DTYPE", value_delimiter = ',')]
    dtypes: Vec<DType>,

    /// The operands' shape, as in 4096,512; or repeat it for each [default: 1048576, or 4096,4096 for rows]
    #[arg(long = "shape", value_name = "SHAPE", value_parser = layout)]
    layouts: Vec<Layout>,

    /// Make the shape a constant in the kernel
    #[arg(long, requires = "layouts")]
    fix: bool,

    /// The architecture [default: the SKU's own, or sm_90]
    #[arg(long)]
    arch: Option<Target>,

    /// What to show
    #[arg(long, value_enum, default_value_t = Emit::Source)]
    emit: Emit,

    /// Put each source line before its PTX
    #[arg(long)]
    lines: bool,

    /// The record or bundle that has the SKU
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    Source,
    Ptx,
    Sass,
    Stats,
    /// The whole shader that WebGPU runs
    Wgsl,
}

fn layout(text: &str) -> Result<Layout> {
    let sizes = text.trim_matches(['[', ']', '(', ')', ' ']).split_terminator([',', 'x']);
    let shape = sizes.map(|size| size.trim().parse()).collect::<Result<Vec<usize>, _>>();
    Ok(Layout::contiguous(shape.ok().context("write sizes with commas between them, as in 4096,512")?)?)
}

impl Inspect {
    pub fn execute(self) -> Result<Report> {
        // No expression has a colon.
        let skus = if self.expr.contains(':') || self.from.is_some() {
            vec![self.named()?]
        } else {
            self.planned()?
        };
        let shown = skus.iter().map(|sku| self.show(sku)).collect::<Result<Vec<_>>>()?;
        let (texts, mut entries): (Vec<String>, Vec<Value>) = shown.into_iter().unzip();
        let json = if entries.len() == 1 { entries.remove(0) } else { json!({ "kernels": entries }) };
        Ok(Report::new(texts.join("\n"), json))
    }

    /// The one that the options name, if any.
    fn target(&self) -> Result<Option<Target>> {
        if self.emit != Emit::Wgsl {
            return Ok(self.arch);
        }
        ensure!(self.arch.is_none_or(|arch| arch == Target::WEBGPU), "WGSL is for WebGPU; leave out --arch");
        Ok(Some(Target::WEBGPU))
    }

    fn show(&self, sku: &Sku) -> Result<(String, Value)> {
        let own = Some(sku.target()).filter(|&target| target != Target::HOST);
        let sku = sku.for_target(self.target()?.or(own).unwrap_or(DEFAULT_TARGET));
        sku.check_language()?;
        ensure!(sku.suits(sku.target()), "{} lacks the instructions of this kernel", sku.target());

        let has_form = sku.target().capability().is_some() || matches!(self.emit, Emit::Source | Emit::Wgsl);
        ensure!(
            has_form,
            "the {}'s kernels have only source to show; choose a GPU, as in --arch sm_90",
            sku.target()
        );
        let compile = || Compiler::new(&Config::new().line_info(self.lines)).inspect(&sku);
        let as_text = |key, text: String| (key, Value::from(&text[..]), text);
        let (key, value, text) = match self.emit {
            Emit::Source => as_text("source", sku.source().to_owned()),
            Emit::Wgsl => as_text("wgsl", String::from_utf8(Compiler::new(&Config::new()).binary(&sku)?)?),
            Emit::Ptx if self.lines => as_text("ptx", compile()?.ptx_with_source()),
            Emit::Ptx => as_text("ptx", compile()?.ptx().to_owned()),
            Emit::Sass => as_text("sass", compile()?.sass()?),
            Emit::Stats => {
                let stats = compile()?.stats();
                ("stats", json!(stats), tabulate(&sku, &stats))
            }
        };
        Ok((text, json!({ "sku": sku.to_string(), "target": sku.target(), key: value })))
    }

    fn planned(&self) -> Result<Vec<Sku>> {
        let mut op = op_named(&self.expr)?;
        let parameters = names(op.parameters());
        let is_cast = op.name() == catalog::cast::op().name();
        ensure!(!is_cast || self.dtypes.len() == 2, "`cast` needs two dtypes, as in --dtype f32,f16");
        let dtypes = match (&self.dtypes[..], op.with_types(&self.dtypes)) {
            ([], _) => argument_dtypes(&op, DType::F32)?,
            (&[dtype], _) => argument_dtypes(&op, dtype)?,
            // Type parameters, such as the two of `cast`.
            (&[first, ..], Ok(typed)) => {
                op = typed;
                argument_dtypes(&op, first)?
            }
            (each, Err(_)) => each.to_vec(),
        };
        let mut layouts = self.layouts.clone();
        if layouts.is_empty() {
            layouts.push(Layout::contiguous(if op.is_rowwise() {
                DEFAULT_ROWS_SHAPE
            } else {
                DEFAULT_SHAPE
            })?);
        }
        for (option, count) in [("--dtype", dtypes.len()), ("--shape", layouts.len())] {
            let fits = count == 1 || count == parameters.len();
            ensure!(
                fits,
                "give one {option}, or one for each of {}; there are {count}",
                parameters.join(", ")
            );
        }
        for layout in layouts.iter_mut().filter(|_| self.fix) {
            *layout = layout.fix((0..layout.shape().len()).collect::<Vec<_>>())?;
        }
        let args = match layouts[..] {
            [layout] => alike(&op, &dtypes, layout)?,
            _ => dtypes.iter().zip(layouts).map(|(&dtype, layout)| Arg::described(dtype, layout)).collect(),
        };
        let plan = op.plan(args)?;
        if self.target()? != Some(Target::WEBGPU) {
            return Ok(plan.skus().to_vec());
        }
        let operands: Vec<Arg> = plan.planned().operands.iter().map(|operand| operand.stand_in(0)).collect();
        Ok(op.job(operands).plan_for(Target::WEBGPU)?.skus().to_vec())
    }

    fn named(&self) -> Result<Sku> {
        let name = self.expr.trim();
        ensure!(
            self.dtypes.is_empty() && self.layouts.is_empty(),
            "a SKU's name settles --dtype and --shape"
        );
        let is_named = |sku: &&Sku| {
            let target = name.rsplit(':').next().and_then(|target| target.parse().ok());
            target.is_some_and(|target| sku.for_target(target).to_string() == name)
        };
        let find = |skus: &[Sku]| {
            let exact = skus.iter().find(|sku| sku.to_string() == name);
            exact.or_else(|| skus.iter().find(is_named)).cloned()
        };
        if let Some(path) = &self.from {
            let skus = kernels_in(path)?;
            let held = || names(skus.iter().take(20)).join("\n  ");
            return find(&skus)
                .with_context(|| format!("{} has no {name}. It starts with:\n  {}", path.display(), held()));
        }
        catalog::sku(name).or_else(|_| {
            find(&Cache::new(&Config::new()).skus()?).with_context(|| {
                format!("{name} is neither in the catalog nor in the disk cache; name its record or bundle with --from")
            })
        })
    }
}

fn tabulate(sku: &Sku, stats: &Stats) -> String {
    let widths = |counts: &BTreeMap<usize, usize>| match counts.is_empty() {
        true => "none".to_owned(),
        false => {
            names(counts.iter().rev().map(|(bytes, count)| format!("{count} of {bytes} bytes"))).join(", ")
        }
    };
    fields([
        ("kernel", sku.to_string()),
        ("registers", stats.registers.to_string()),
        ("spilled bytes", stats.spill_bytes.to_string()),
        ("stack bytes", stats.stack_bytes.to_string()),
        ("shared bytes", stats.shared_bytes.to_string()),
        ("global loads", widths(&stats.global_loads)),
        ("global stores", widths(&stats.global_stores)),
        ("tensor-core instructions", stats.tensor_core_instructions.to_string()),
    ])
}
