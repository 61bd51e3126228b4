use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kernsmith::{Arg, Bundle, Compiler, Config, DType, Layout, Op, Record, Scalar, Sku, Target, catalog};
use serde_json::json;

use crate::files::check_spared;
use crate::operands::{alike, argument_dtypes};
use crate::report::{Report, names};

/// Much longer operands need kernels with 64-bit indices, which would double the bundle.
const LONGEST: usize = 1 << 29;

#[derive(Args)]
#[command(group(ArgGroup::new("kernels").required(true).multiple(true).args(["records", "catalog"])))]
pub struct Build {
    /// Records of the kernels to compile, or earlier bundles
    #[arg(value_name = "RECORD")]
    records: Vec<PathBuf>,

    /// Compile every catalog op in every dtype, for contiguous operands
    #[arg(long)]
    catalog: bool,

    /// Take only these ops of the catalog
    #[arg(long = "op", value_name = "OP", value_delimiter = ',', requires = "catalog", value_parser = catalog_op)]
    ops: Vec<Op>,

    /// Take only these dtypes of the catalog
    #[arg(long = "dtype", value_name = "DTYPE", value_delimiter = ',', requires = "catalog")]
    dtypes: Vec<DType>,

    /// The targets, as in sm_80,sm_90 or host
    #[arg(long = "arch", value_name = "ARCH", value_delimiter = ',', required = true)]
    targets: Vec<Target>,

    /// The bundle to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

fn catalog_op(name: &str) -> Result<Op> {
    catalog::find(name).cloned().context("the catalog has no such op; see `kernsmith list`")
}

impl Build {
    pub fn execute(mut self) -> Result<Report> {
        let mut skus = if self.catalog { self.catalog_kernels()? } else { vec![] };
        for path in &self.records {
            let (listed, is_bundle) = read_kernels(path)?;
            // A bundle may be built anew in place.
            if !is_bundle {
                check_spared(&[path], &[&self.output])?;
            }
            skus.extend(listed);
        }
        let kernels: Record = skus.iter().map(|sku| sku.for_target(Target::HOST)).collect();
        ensure!(!kernels.skus().is_empty(), "that leaves no kernel to bundle");
        self.targets.sort_by_key(|target| target.capability());
        self.targets.dedup();

        let pairs =
            kernels.skus().iter().flat_map(|sku| self.targets.iter().map(|&target| sku.for_target(target)));
        let (built, left_out): (Vec<Sku>, Vec<Sku>) = pairs.partition(|sku| sku.suits(sku.target()));
        ensure!(
            !built.is_empty(),
            "each target lacks the instructions of these kernels, so none is left to bundle"
        );

        let progress = ProgressBar::new(built.len() as u64)
            .with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} kernels, {eta} left")?)
            .with_finish(ProgressFinish::AndClear);
        let compiler = Compiler::new(&Config::new());
        let bundle = Bundle::build(&compiler, kernels.skus(), &self.targets, |_| progress.inc(1))?;
        bundle.save(&self.output)?;

        let path = self.output.to_string_lossy();
        let count = bundle.skus().len();
        let targets = names(&self.targets);
        let compiles = compiler.counters().compiles;
        let mut text =
            format!("{path}: {count} kernels for {}, {compiles} of them compiled now", targets.join(", "));
        if !left_out.is_empty() {
            text += "\nleft out, as their targets lack the instructions; record on those for their own:\n  ";
            text += &names(&left_out).join("\n  ");
        }
        let json = json!({
            "path": path,
            "kernels": count,
            "targets": targets,
            "compiles": compiles,
            "left_out": names(left_out),
        });
        Ok(Report::new(text, json))
    }

    fn catalog_kernels(&self) -> Result<Vec<Sku>> {
        let is_wanted = |dtype: &DType| self.dtypes.is_empty() || self.dtypes.contains(dtype);
        let mut skus = vec![];
        for op in if self.ops.is_empty() { catalog::all() } else { &self.ops } {
            for dtype in op.dtypes().into_iter().filter(is_wanted) {
                // No operand settles the second type parameter of `cast`.
                let seconds = DType::ALL.iter().copied().filter(is_wanted);
                let typed: Vec<Op> =
                    seconds.filter_map(|second| op.with_types([dtype, second]).ok()).collect();
                for op in if typed.is_empty() { std::slice::from_ref(op) } else { &typed } {
                    skus.extend(if op.is_rowwise() {
                        row_kernels(op, dtype)
                    } else {
                        contiguous_kernels(op, dtype)
                    }?);
                }
            }
        }
        Ok(skus)
    }
}

fn contiguous_kernels(op: &Op, dtype: DType) -> kernsmith::Result<Vec<Sku>> {
    /// The parameters of `fill` and of the random ops, which are mostly given plain numbers.
    const PLAIN: [&str; 4] = ["value", "p", "seed", "offset"];
    // No argument settles the dtype of `uniform`.
    let op = &op.with_types([dtype]).unwrap_or_else(|_| op.clone());
    let dtypes = argument_dtypes(op, dtype)?;
    op.reachable([1..=LONGEST], |shape| {
        let layout = Layout::contiguous(shape)?;
        let argument = |(name, &dtype): (&str, &DType)| match PLAIN.contains(&name) {
            true => Scalar::from(0).cast(dtype).into(),
            false => Arg::described(dtype, layout),
        };
        let mut args: Vec<Arg> = op.parameters().zip(&dtypes).map(argument).collect();
        if args.iter().all(|arg| arg.layout().is_none()) {
            // Only an output gives the call a shape.
            args.push(Arg::described(dtype, layout));
        }
        Ok(args)
    })
}

/// A row op's kernel changes only just after a power of two, and with whether the length is a multiple of a vector.
fn row_kernels(op: &Op, dtype: DType) -> kernsmith::Result<Vec<Sku>> {
    const WIDEST_VECTOR: usize = 8;
    let dtypes = argument_dtypes(op, dtype)?;
    let mut skus = vec![];
    for length in (0..LONGEST.ilog2()).map(|power| 1 << power) {
        let rows = |length: &[usize]| alike(op, &dtypes, Layout::contiguous([2, length[0]])?);
        skus.extend(op.reachable([length..=length + WIDEST_VECTOR], rows)?);
    }
    Ok(skus)
}

/// The kernels of a record or of a bundle.
pub fn kernels_in(path: &Path) -> Result<Vec<Sku>> {
    read_kernels(path).map(|(skus, _)| skus)
}

/// The same, and whether the file is a bundle.
fn read_kernels(path: &Path) -> Result<(Vec<Sku>, bool)> {
    let load = || {
        let bytes = std::fs::read(path)?;
        let is_bundle = bytes.starts_with(Bundle::MAGIC);
        let skus = match is_bundle {
            // SAFETY: no device is given it.
            true => unsafe { Bundle::from_bytes(bytes) }?.skus().to_vec(),
            false => Record::load(path)?.skus().to_vec(),
        };
        anyhow::Ok((skus, is_bundle))
    };
    load().with_context(|| format!("cannot read {}", path.display()))
}
