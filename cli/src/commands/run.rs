use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use kernsmith::__private::MAX_RANK;
use kernsmith::{Arg, Op, Tensor};
use serde_json::{Value, json};

use crate::kernels::Kernels;
use crate::npy::{self, Array};
use crate::operands::op_named;
use crate::report::{Report, names};

#[derive(Args)]
pub struct Run {
    /// An expression such as "silu(a) * b", or the name of a catalog op
    #[arg(allow_hyphen_values = true)]
    expr: String,

    /// Each variable's .npy file, or a plain number
    #[arg(value_name = "NAME=FILE", value_parser = binding)]
    inputs: Vec<(String, String)>,

    /// The .npy file to write; give one for each result
    #[arg(short, long = "output", value_name = "FILE", required = true)]
    outputs: Vec<PathBuf>,

    #[command(flatten)]
    kernels: Kernels,
}

fn binding(text: &str) -> Result<(String, String)> {
    let halves = text.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
    let (name, value) = halves.context("write a variable and its file, as in a=a.npy")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Run {
    pub fn execute(self) -> Result<Report> {
        let (op, files) = self.bind()?;
        let outputs: Vec<&Path> = self.outputs.iter().map(PathBuf::as_path).collect();
        let device = self.kernels.device_in_place(&files, &outputs)?;
        let (arrays, true_shape) = Array::read_operands(&files, &device)?;
        ensure!(
            true_shape.is_none() || !op.is_rowwise(),
            "an expression that works along axes takes arrays of at most {MAX_RANK} axes"
        );
        let mut args = arrays.iter().map(|array| Ok(array.view()?.into())).collect::<Result<Vec<Arg>>>()?;
        let plan = op.plan(&args)?;
        self.check_outputs(plan.result_dtypes().len())?;
        plan.result_dtypes().iter().try_for_each(|&dtype| npy::type_code(dtype).map(drop))?;

        let results = op.call(&mut args)?;
        let shape = |result: &Tensor| true_shape.as_deref().unwrap_or(result.shape()).to_vec();
        let written = || self.outputs.iter().zip(&results);
        let stage = |(path, result): (&PathBuf, &Tensor)| {
            npy::stage(path, result.dtype(), &shape(result), &result.to_bytes()?)
        };
        let staged = written().map(stage).collect::<Result<Vec<_>>>()?;

        let line = |(path, result): (&PathBuf, &Tensor)| {
            format!("{}: {} {:?}, computed on {device}\n", path.display(), result.dtype(), shape(result))
        };
        let entry = |(path, result): (&PathBuf, &Tensor)| {
            let path = path.to_string_lossy();
            json!({ "path": path, "dtype": result.dtype(), "shape": shape(result) })
        };
        let json = json!({
            "sku": plan.sku().to_string(),
            "outputs": written().map(entry).collect::<Value>(),
        });
        let json = self.kernels.finish(&device, staged, json)?;
        Ok(Report::new(written().map(line).collect::<String>(), json))
    }

    /// The op with the plain numbers written into it, and the file of each parameter that is left.
    fn bind(&self) -> Result<(Op, Vec<&Path>)> {
        let mut values = BTreeMap::new();
        for (name, value) in &self.inputs {
            ensure!(values.insert(&name[..], &value[..]).is_none(), "`{name}` is given twice");
        }
        let is_variable = values.contains_key(self.expr.trim());
        // In parentheses, a function's name is a variable.
        let text = if is_variable { format!("({})", self.expr) } else { self.expr.clone() };
        let op = op_named(&text)?;
        let parameters = names(op.parameters());
        if let Some(unused) = values.keys().find(|&name| !parameters.iter().any(|known| known == name)) {
            let known = if parameters.is_empty() { "it has none".to_owned() } else { parameters.join(", ") };
            bail!("`{unused}` is not among the expression's variables: {known}");
        }
        // As a call, a catalog op promotes its arguments as any expression does.
        let is_bare_name = op.to_string() != op.name();
        let text = if is_bare_name { format!("{}({})", op.name(), parameters.join(", ")) } else { text };

        let op = Op::parse(&with_numbers(&text, &values))?;
        let file = |name| {
            let value =
                values.get(name).with_context(|| format!("`{name}` has no value; add {name}=FILE.npy"));
            value.map(|&value| Path::new(value))
        };
        let files = op.parameters().map(file).collect::<Result<Vec<_>>>()?;
        ensure!(!files.is_empty(), "at least one variable must be an .npy file");
        Ok((op, files))
    }

    fn check_outputs(&self, results: usize) -> Result<()> {
        let given = self.outputs.len();
        ensure!(
            given == results,
            "the expression has {results} results, so it needs {results} -o, not {given}"
        );
        Ok(())
    }
}

/// Whether a value is one number as an expression writes it, such as `-1e-3`, `0xff`, `2j`, `inf` or `True`.
fn is_number(value: &str) -> bool {
    // `1/2` and `2024-01-02` are likelier to be files than sums.
    let unsigned = value.strip_prefix(['+', '-']).unwrap_or(value);
    let is_one_word = unsigned.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '_');
    let is_real = value.parse::<f64>().is_ok() && value.contains(|c: char| c.is_ascii_digit());
    is_real || is_one_word && Op::parse(value).is_ok_and(|op| op.parameters().next().is_none())
}

/// Replaces each variable whose value is a number by that literal, so that it promotes as a Python number does.
fn with_numbers(text: &str, values: &BTreeMap<&str, &str>) -> String {
    let ends_word = |c: char| !(c.is_alphanumeric() || c == '_' || c == '.');
    let mut replaced = String::new();
    let mut rest = text;
    for piece in text.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        let following = rest[word.len()..].trim_start();
        let is_keyword = following.starts_with('=') && !following.starts_with("==");
        match values.get(word).filter(|value| is_number(value) && !is_keyword && !following.starts_with('('))
        {
            Some(number) => {
                replaced += &format!("({}){}", number.trim_start_matches('+'), &piece[word.len()..])
            }
            None => replaced += piece,
        }
        rest = &rest[piece.len()..];
    }
    replaced
}
