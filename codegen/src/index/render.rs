//! Writes the entry point of a kernel that takes or scatters.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::json;

use super::{Combine, IndexKernel, Picked, Steps, TAKEN_VECTORS, THREADS, Way};
use crate::dtype::names;
use crate::kernel::{Parameter, Source, Spec, render};
use crate::layout::{Access, Operand};
use crate::op::OpError;

impl Way<'_> {
    fn name(self) -> &'static str {
        match self {
            Way::Take => "take",
            Way::Direct(_) => "scatter",
            Way::Atomic(_) => "scatter_atomic",
            Way::Sorted(..) => "scatter_sorted",
        }
    }
}

impl Spec for IndexKernel<'_> {
    const FAMILY: &'static str = "index";

    fn render(&self) -> Result<Source, OpError> {
        let IndexKernel { way, operands, index, width, .. } = *self;
        let rank = self.walk.axes.len();
        let combining = if self.combine().is_some() { "Combine" } else { "index::Replace" };
        let (header, walk) = match way {
            Way::Take => ("index/take.cuh", format!("Take<{THREADS}, {width}, {TAKEN_VECTORS}>")),
            Way::Direct(_) => {
                ("index/scatter.cuh", format!("Direct<{combining}, {THREADS}, {width}, false>"))
            }
            Way::Atomic(_) => ("index/scatter.cuh", format!("Direct<{combining}, {THREADS}, {width}, true>")),
            Way::Sorted(..) => ("index/scatter.cuh", format!("Sorted<{combining}, {THREADS}, {width}>")),
        };
        let mut headers: BTreeSet<&str> =
            operands.iter().map(|operand| operand.dtype.header()).chain([header]).collect();
        headers.extend(self.combine().iter().flat_map(|combine| &combine.program.headers));

        let declarations =
            operands.iter().map(Operand::slot).zip(self.accesses()).enumerate().map(|(n, (slot, access))| {
                json!({
                    "declaration": access.declaration(&slot, "Domain"),
                    "assertions": access.layout(&slot, index, rank).assertions(&format!("X{n}")),
                })
            });
        let combine = self.combine().map(|Combine { program, is_addition }| {
            json!({
                "functions": program.functions,
                "is_addition": is_addition,
                "total": program.slots[0].dtype.compute(),
                "element": program.slots[1].dtype.compute(),
                "call": program.call_in("op", &["total", "element", "total"].map(str::to_owned)),
            })
        });
        let entry = format!("index_{}", way.name());
        let variables = json!({
            "entry": entry,
            "headers": headers,
            "combine": combine,
            "index": index.name(),
            "rank": rank,
            "space_assertions": index.space_layout(rank).assertions("Domain"),
            "picked_assertions": Picked::assertions("Picked"),
            "steps_assertions": matches!(way, Way::Sorted(..)).then(|| Steps::assertions("Steps")),
            "operands": declarations.collect::<Vec<_>>(),
            "threads": THREADS,
            "walk": walk,
        });
        Ok(Source::new(entry, render(Self::FAMILY, kernsmith_templates::INDEX, &variables)?, vec![]))
    }
}

impl Hash for IndexKernel<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.way.name(), self.combine(), self.walk.axes.len(), self.index, self.width, self.accesses())
            .hash(state);
        self.operands.iter().for_each(|operand| operand.dtype.hash(state));
    }
}

impl fmt::Display for IndexKernel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.way.name())?;
        if let Some(combine) = self.combine() {
            write!(
                f,
                "({}{})",
                combine.program.short_label(),
                if combine.is_addition { ",native" } else { "" }
            )?;
        }
        let dtypes = names(self.operands.iter().map(|operand| operand.dtype), ",");
        write!(
            f,
            ":{dtypes}:r{}.{}.v{}.{}",
            self.walk.axes.len(),
            self.index.name(),
            self.width,
            Access::list(&self.accesses())
        )
    }
}
