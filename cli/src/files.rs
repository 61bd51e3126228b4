//! Keeps a command from writing over its own files.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kernsmith::__private::destination;

/// Refuses two outputs that lead to one file.
pub fn check_distinct(outputs: &[&Path]) -> Result<()> {
    let mut seen = HashSet::new();
    for path in outputs {
        let file = destination(path).with_context(|| format!("cannot write {}", path.display()))?;
        ensure!(seen.insert(file), "{} would be written twice", path.display());
    }
    Ok(())
}

/// Refuses an output that is one of the inputs, by any name or link.
pub fn check_spared(inputs: &[&Path], outputs: &[&Path]) -> Result<()> {
    // A pipe or a device is never replaced, and opening one to compare it could wait.
    for output in outputs.iter().filter(|path| path.is_file()) {
        let is_output =
            |input: &Path| input.is_file() && same_file::is_same_file(input, output).unwrap_or(false);
        if let Some(input) = inputs.iter().find(|input| is_output(input)) {
            bail!(
                "writing {} would replace the input {}; name another file",
                output.display(),
                input.display()
            );
        }
    }
    Ok(())
}
