//! What a kernel compiles to.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::process::Command;

use kernsmith_codegen::kernel::Sku;
use serde::Serialize;

use super::nvrtc::Output;
use crate::process::ExitDelay;
use crate::{Error, Result};

/// A kernel as NVRTC compiled it. [`Compiler::inspect`](crate::Compiler::inspect) makes one.
#[derive(Debug)]
pub struct Inspection {
    sku: Sku,
    output: Output,
}

/// Figures that decide a kernel's speed, for a test to assert on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Registers for each thread.
    pub registers: usize,
    /// Bytes of spill stores and spill loads together.
    pub spill_bytes: usize,
    /// Bytes of each thread's stack frame in local memory.
    pub stack_bytes: usize,
    /// Bytes of static shared memory for each block.
    pub shared_bytes: usize,
    /// For each width in bytes, how many of the PTX's instructions load that much from global memory.
    pub global_loads: BTreeMap<usize, usize>,
    /// The same for stores.
    pub global_stores: BTreeMap<usize, usize>,
    /// How many of the PTX's instructions run on tensor cores.
    pub tensor_core_instructions: usize,
}

impl Inspection {
    pub(super) fn new(sku: &Sku, output: Output) -> Inspection {
        Inspection { sku: sku.clone(), output }
    }

    /// The PTX.
    pub fn ptx(&self) -> &str {
        &self.output.ptx
    }

    /// The PTX with each source line before its instructions, if [`Config::line_info`](crate::Config::line_info) was on.
    pub fn ptx_with_source(&self) -> String {
        let mut sources: HashMap<&str, Vec<&str>> = HashMap::new();
        for (name, text) in self.sku.headers().chain([("generated.cu", self.sku.source())]) {
            // A user's file starts with a line that gives it back its own path.
            let renamed = text.strip_prefix("#line 1 \"").and_then(|rest| rest.split_once("\"\n"));
            let (name, text) = renamed.unwrap_or((name, text));
            sources.insert(name, text.lines().collect());
        }
        // From `.file NUMBER "PATH"`, the number and the source that it stands for.
        let files: HashMap<&str, &str> = self
            .ptx()
            .lines()
            .filter_map(|line| {
                let directive = line.trim().strip_prefix(".file")?.trim();
                let (number, quoted_path) = directive.split_once(char::is_whitespace)?;
                let path = quoted_path.split('"').nth(1)?;
                let names = sources.keys().filter(|name| path.ends_with(**name));
                let longest = names.max_by_key(|name| name.len())?;
                Some((number, *longest))
            })
            .collect();

        let mut text = String::new();
        let mut previous = None;
        for line in self.ptx().lines() {
            let Some(location) =
                line.trim().strip_prefix(".loc").filter(|rest| rest.starts_with(char::is_whitespace))
            else {
                text.extend([line, "\n"]);
                continue;
            };
            let mut words = location.split_whitespace();
            let place =
                words.next().and_then(|file| Some((*files.get(file)?, words.next()?.parse::<usize>().ok()?)));
            if let Some((name, number)) = place.filter(|_| place != previous) {
                let source = number.checked_sub(1).and_then(|position| sources[name].get(position));
                text.extend(source.map(|source| format!("\t// {name}:{number}: {}\n", source.trim())));
                previous = place;
            }
        }
        text
    }

    /// The machine code, as nvdisasm prints it.
    pub fn sass(&self) -> Result<String> {
        let (program, _) = super::tool::nvdisasm()?;
        let _delay = ExitDelay::begin();
        let file = tempfile::NamedTempFile::new()
            .and_then(|mut file| file.write_all(&self.output.cubin).map(|()| file));
        let file = file.map_err(Error::io(&std::env::temp_dir()))?;
        let output = Command::new(&program)
            .arg("--print-code")
            .arg(file.path())
            .output()
            .map_err(Error::io(&program))?;
        if !output.status.success() {
            let reason = String::from_utf8_lossy(&output.stderr);
            return Err(Error::unsupported(format!(
                "{} cannot read this cubin: {}",
                program.display(),
                reason.trim()
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// All that NVRTC and its assembler said: warnings, notes and the use of resources.
    pub fn log(&self) -> &str {
        &self.output.log
    }

    /// The figures in the log and the PTX.
    pub fn stats(&self) -> Stats {
        let figures = |unit: &'static str| {
            let before = self.log().match_indices(unit).map(|(at, _)| &self.log()[..at]);
            before.filter_map(|text| text.rsplit(' ').next()?.parse::<usize>().ok())
        };
        let mut stats = Stats {
            registers: figures(" registers").max().unwrap_or(0),
            spill_bytes: figures(" bytes spill").sum(),
            stack_bytes: figures(" bytes stack frame").max().unwrap_or(0),
            shared_bytes: figures(" bytes smem").max().unwrap_or(0),
            ..Stats::default()
        };
        let opcodes = self
            .ptx()
            .split([';', '\n'])
            .filter_map(|line| line.split_whitespace().find(|word| !word.starts_with(['@', '{'])));
        for opcode in opcodes {
            match opcode.split('.').collect::<Vec<_>>()[..] {
                ["ld", ref modifiers @ ..] if modifiers.contains(&"global") => {
                    *stats.global_loads.entry(width(modifiers)).or_default() += 1
                }
                ["st", ref modifiers @ ..] if modifiers.contains(&"global") => {
                    *stats.global_stores.entry(width(modifiers)).or_default() += 1
                }
                ["mma", ..] | ["wmma" | "tcgen05", "mma", ..] | ["wgmma", "mma_async", ..] => {
                    stats.tensor_core_instructions += 1
                }
                _ => {}
            }
        }
        stats
    }
}

/// The bytes that an access moves, from modifiers such as `v4` and `u32`.
fn width(modifiers: &[&str]) -> usize {
    let number = |prefixes: &[char]| {
        modifiers.iter().rev().find_map(|modifier| modifier.strip_prefix(prefixes)?.parse::<usize>().ok())
    };
    let elements = number(&['v']).unwrap_or(1);
    let element_bits = number(&['u', 's', 'b', 'f']).unwrap_or(0);
    elements * element_bits / 8
}
