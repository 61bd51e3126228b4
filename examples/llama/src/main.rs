//! The command line.

#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use kernsmith::Device;
use kernsmith::gemm::Format;
use llama::{Generator, Model, Sampling, Text, find_folder};
use serde_json::json;

/// Answers a prompt with a Llama-style model.
#[derive(Parser)]
struct Arguments {
    /// A folder, or a name on the Hugging Face Hub such as HuggingFaceTB/SmolLM2-135M-Instruct
    model: String,
    /// The message to answer
    prompt: String,
    /// Quantise the weights to this format as they are loaded, such as q8_0, q4_1 or fp8-row
    #[arg(long, value_name = "FORMAT")]
    quantize: Option<Format>,
    /// The most tokens to generate
    #[arg(long, default_value_t = 256)]
    tokens: usize,
    /// 0 always takes the likeliest token
    #[arg(long, default_value_t = 0.0)]
    temperature: f32,
    /// For a temperature above 0
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Continue the prompt as it stands, with no chat template
    #[arg(long)]
    raw: bool,
    /// Write lines of JSON here: the prompt's tokens, and then each new token with its logits
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

fn bar(label: &'static str, length: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len}")?;
    Ok(ProgressBar::new(length as u64).with_style(style).with_prefix(label))
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let folder = find_folder(&arguments.model)?;
    let text = Text::read(&folder)?;
    let prompt =
        if arguments.raw { text.encode(&arguments.prompt) } else { text.encode_message(&arguments.prompt) }?;
    let create =
        |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
    let mut trace = arguments.trace.as_ref().map(create).transpose()?.map(BufWriter::new);

    let device = Device::best()?;
    let model = Model::load(&device, &folder, arguments.quantize, bar("loading", 0)?)?;
    let sampling = Sampling { temperature: arguments.temperature, seed: arguments.seed };
    let mut generator = Generator::new(&model, &prompt, arguments.tokens, sampling)?;
    trace.iter_mut().try_for_each(|file| writeln!(file, "{}", json!({ "prompt": prompt })))?;

    // On a terminal the text itself shows the progress.
    let mut out = std::io::stdout();
    let progress =
        if out.is_terminal() { ProgressBar::hidden() } else { bar("generating", arguments.tokens)? };
    let mut decoder = text.decoder(&prompt);
    let mut times = vec![];
    while let Some(token) = generator.next().transpose()? {
        times.push(Instant::now());
        if let Some(file) = &mut trace {
            writeln!(file, "{}", json!({ "token": token, "logits": generator.logits()? }))?;
        }
        if text.is_end(token) {
            break;
        }
        write!(out, "{}", decoder.step(&[token]).map_err(|error| anyhow!(error))?.unwrap_or_default())?;
        out.flush()?;
        progress.inc(1);
    }
    progress.finish_and_clear();
    writeln!(out)?;
    trace.iter_mut().try_for_each(Write::flush)?;
    if let [first, .., last] = times[..] {
        let rate = (times.len() - 1) as f64 / (last - first).as_secs_f64();
        eprintln!("{} tokens on {device}, at {rate:.1} a second", times.len());
    }
    Ok(())
}
