//! Runs a model's MLP, dense or a mixture of experts, from its checkpoint as shipped.
//!
//! ```sh
//! cargo run --release --features checkpoint --example mlp -- model.layers.3.mlp model-00001-of-00002.safetensors ...
//! ```
//!
//! With no arguments it writes a small layer in each maker's form, and checks it against `f64`.

mod batch;
mod layer;
mod pass;
mod sample;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use fastrand::Rng;
use kernsmith::gemm::Checkpoint;
use kernsmith::{Device, bf16};

use self::batch::{Batch, TOLERANCE, relative_error};
use self::layer::Layer;
use self::pass::Pass;
use self::sample::{FORMS, NAME, Sample};

const TOKENS: usize = 16;

fn load(name: &str, paths: &[PathBuf], device: &Device) -> Result<Layer, Box<dyn Error>> {
    let in_file = |path: &PathBuf, cause: &dyn Error| format!("{}: {cause}", path.display());
    let files = paths.iter().map(|path| fs::read(path).map_err(|cause| in_file(path, &cause)));
    let files = files.collect::<Result<Vec<_>, _>>()?;
    let mut checkpoint = Checkpoint::new();
    for (path, file) in paths.iter().zip(&files) {
        checkpoint.add_safetensors(file).map_err(|cause| in_file(path, &cause))?;
    }
    Ok(Layer::load(&checkpoint, name, device)?)
}

fn forward(layer: &Layer, device: &Device) -> kernsmith::Result<(Batch, Vec<bf16>)> {
    let batch = Batch::new(layer, TOKENS, &mut Rng::with_seed(1));
    // The kernels compile side by side, and no later pass of up to this many tokens waits for one.
    device.warm(&pass::kernels(layer, device.target(), TOKENS, batch.each)?)?;
    let (x, choices, mut y) = batch.upload(device, TOKENS)?;
    Pass::new(layer, TOKENS, batch.each)?.run(&x, &choices, &mut y)?;
    Ok((batch, y.to_vec()?))
}

fn check_samples(device: &Device) -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    for (maker, experts) in FORMS {
        let sample = Sample::new(maker, experts, [160, 256]);
        let path = folder.path().join("model.safetensors");
        fs::write(&path, &sample.file)?;
        let layer = load(NAME, &[path], device)?;
        let (batch, y) = forward(&layer, device)?;
        let error = relative_error(&y, &batch.expected(&sample.outputs(&layer, &batch.x)?));
        let weight = &layer.gate_up.weight;
        println!("{maker:?}, {} {:?}: {error:.1e} from f64 on {device}", weight.format, weight.shape());
        assert!(error < TOLERANCE);
    }
    Ok(())
}

fn run() -> Result<(), Box<dyn Error>> {
    let device = Device::best()?;
    let Some(name) = env::args_os().nth(1) else { return check_samples(&device) };
    let paths: Vec<PathBuf> = env::args_os().skip(2).map(PathBuf::from).collect();
    let layer = load(&name.to_string_lossy(), &paths, &device)?;
    let weight = &layer.gate_up.weight;
    let (_, y) = forward(&layer, &device)?;
    println!("{} {:?} on {device}: {:?} ...", weight.format, weight.shape(), &y[..y.len().min(4)]);
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
