use anyhow::{Result, anyhow, ensure};
use kernsmith::__private::Tool;
use kernsmith::{Adapter, Cache, Compiler, Config, Device, Driver, catalog};
use serde_json::{Map, Value, json};

use crate::report::{Report, fields};

/// What was found, in words and as data.
type Finding = Result<(String, Value)>;

/// Fails only if the chosen device cannot run a kernel: the rest is needed for some uses alone.
pub fn execute() -> Report {
    let config = Config::new();
    let compiler = Compiler::new(&config);
    let device = device(&config);
    let failure = device.as_ref().err().map(|error| anyhow!("no kernel can run: {error:#}"));
    let findings = [
        ("driver", driver()),
        ("nvrtc", tool(&compiler, Tool::Nvrtc)),
        ("host_compiler", tool(&compiler, Tool::HostCompiler)),
        ("nvdisasm", tool(&compiler, Tool::Nvdisasm)),
        ("webgpu", adapters()),
        ("cache", cache(&config)),
        ("device", device),
    ];

    let mut lines = vec![];
    let mut details = String::new();
    let mut json = Map::new();
    for (name, finding) in findings {
        let (line, value) = finding.unwrap_or_else(|error| {
            details += &format!("\n{name}: {error:#}\n");
            ("not usable; see below".to_owned(), json!({ "error": format!("{error:#}") }))
        });
        lines.push((name, line));
        json.insert(name.to_owned(), value);
    }
    json.insert("ok".to_owned(), failure.is_none().into());
    Report::new(fields(lines) + &details, json.into()).with_failure(failure)
}

fn driver() -> Finding {
    let Some(Driver { cuda_version: (major, minor), gpus, .. }) = Driver::probe()? else {
        return Ok(("none, so kernels run on the host by default".to_owned(), Value::Null));
    };
    Ok((
        format!("CUDA {major}.{minor}, {gpus} GPUs"),
        json!({ "cuda": format!("{major}.{minor}"), "gpus": gpus }),
    ))
}

fn adapters() -> Finding {
    let adapters = Adapter::all();
    let named =
        || adapters.iter().enumerate().map(|(ordinal, adapter)| (format!("webgpu:{ordinal}"), adapter));
    let line = match adapters.len() {
        _ if !Adapter::IS_BUILT => "not in this build".to_owned(),
        0 => "no adapter".to_owned(),
        _ => named().map(|(name, adapter)| format!("{name} is {adapter}")).collect::<Vec<_>>().join("; "),
    };
    let entry = |(name, adapter): (String, &Adapter)| json!({ "name": name, "model": adapter.model, "api": adapter.api, "is_gpu": adapter.is_gpu, "has_f64": adapter.has_f64 });
    Ok((line, json!({ "is_built": Adapter::IS_BUILT, "adapters": named().map(entry).collect::<Vec<_>>() })))
}

fn tool(compiler: &Compiler, tool: Tool) -> Finding {
    let (path, version) = compiler.locate(tool)?;
    Ok((
        format!("{version} at {}", path.display()),
        json!({ "path": path.to_string_lossy(), "version": version }),
    ))
}

fn cache(config: &Config) -> Finding {
    let cache = Cache::new(config);
    let dir =
        cache.dir().ok_or_else(|| anyhow!("set KERNSMITH_CACHE_DIR or HOME to keep compiled kernels"))?;
    let entries = cache.stats()?.entries;
    Ok((
        format!("{entries} entries in {}", dir.display()),
        json!({ "dir": dir.to_string_lossy(), "entries": entries }),
    ))
}

fn device(config: &Config) -> Finding {
    // A cached kernel would hide a compiler that does not work.
    let device = Device::open(&config.clone().no_disk_cache())?;
    let sum = catalog::add(&device.upload(&[1.0f32, 2.0], [2])?, 0.5f32)?.to_vec()?;
    ensure!(sum == [1.5, 2.5], "[1, 2] + 0.5 gave {sum:?} on {device}");
    let hint = super::unused_gpu(&device);
    let json = json!({ "name": device.to_string(), "model": device.model(), "target": device.target(), "hint": hint });
    let hint = hint.map_or(String::new(), |hint| format!("; {hint}"));
    Ok((format!("{} compiled and ran a kernel{hint}", super::describe(&device)), json))
}
