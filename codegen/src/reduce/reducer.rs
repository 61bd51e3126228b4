//! The ops of a reduction, and the C++ of `reduce/reducer.cu.tera` that joins them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::dtype::DType;
use crate::op::Program;

pub(super) fn component(n: usize) -> String {
    format!("state.s{n}")
}

/// What is folded, and how.
#[derive(Clone, Copy)]
pub struct Reducer<'a> {
    /// Turns the first inputs into the first values. Any other input is a value as it is.
    pub map: Option<&'a Program>,
    /// Turns the values into a state. Without it they are its components.
    pub lift: Option<&'a Program>,
    /// Takes two states, and gives one.
    pub combine: &'a Program,
    /// The bytes of each component's identity, in the dtype that the component computes in.
    pub identity: &'a [[u8; 16]],
    /// Turns the last state and this number into the results. Without it they are the state's last components.
    pub finish: Option<(&'a Program, f64)>,
}

impl<'a> Reducer<'a> {
    /// One whose inputs and outputs are components of its state.
    pub fn plain(combine: &'a Program, identity: &'a [[u8; 16]]) -> Reducer<'a> {
        Reducer { map: None, lift: None, combine, identity, finish: None }
    }

    pub(crate) fn programs(&self) -> [Option<&'a Program>; 4] {
        [self.map, self.lift, Some(self.combine), self.finish.map(|(finish, _)| finish)]
    }

    /// The dtype of each component.
    pub fn state(&self) -> impl Iterator<Item = DType> + use<'a> {
        self.combine.results().map(|slot| slot.dtype)
    }

    /// The outermost op comes first.
    pub(crate) fn label(&self) -> String {
        let ops = self.programs().into_iter().flatten().map(|op| op.short_label().to_owned());
        ops.reduce(|inner, outer| format!("{outer}({inner})")).unwrap_or_default()
    }

    pub(crate) fn headers(&self) -> BTreeSet<&'static str> {
        self.programs().into_iter().flatten().flat_map(|op| op.headers.iter().copied()).collect()
    }

    /// The template also needs the headers, and each input's storage.
    pub(crate) fn variables(&self) -> Value {
        let state: Vec<DType> = self.state().map(DType::compute).collect();
        let places = ["a", "b", "state"].map(|name| (0..state.len()).map(move |n| format!("{name}.s{n}")));
        let namespaces = ["mapping", "lifting", "combining", "finishing"].into_iter().zip(self.programs());
        let namespaces =
            namespaces.filter_map(|(name, op)| Some(json!({ "name": name, "functions": op?.functions })));
        json!({
            "namespaces": namespaces.collect::<Vec<_>>(),
            "map_statements": self.map_statements(),
            "combine_statement": self.combine.call_in("combining", &places.into_iter().flatten().collect::<Vec<_>>()),
            "state": state,
            "identity": state.iter().map(|dtype| dtype.storage_name()).collect::<Vec<_>>(),
        })
    }

    /// The statements that make a state from one element of each input.
    fn map_statements(&self) -> Vec<String> {
        let Reducer { map, lift, .. } = *self;
        let components: Vec<String> = (0..self.state().count()).map(component).collect();
        let mut statements = vec![];
        let mut values = components.clone();
        if let Some(lift) = lift {
            values = (0..lift.arguments().count()).map(|n| format!("value{n}")).collect();
            let declared = lift.arguments().zip(&values);
            statements.extend(declared.map(|(slot, value)| format!("{} {value};", slot.dtype.compute())));
        }

        let mut unset = values.iter().cloned();
        let mut used = 0;
        if let Some(map) = map {
            let results = map.results().count();
            used = map.slots.len() - results;
            let arguments = (0..used).map(|n| map.widen(&format!("x{n}")));
            statements.push(
                map.call_in("mapping", &arguments.chain(unset.by_ref().take(results)).collect::<Vec<_>>()),
            );
        }
        statements.extend(unset.zip(used..).map(|(value, n)| format!("{value} = widen(x{n});")));
        statements.extend(lift.map(|lift| lift.call_in("lifting", &[values, components].concat())));
        statements
    }
}
