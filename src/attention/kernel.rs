//! What the kernels share: an entry point with the problem's form and the user's op.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};

use kernsmith::family::{Geometry, Header, Launchable, Parameter, Parameters, Source, Spec, render};
use kernsmith::{DType, OpError};

use super::problem::{Form, Problem};
use super::score::Spliced;

/// Headers of this family, by their file names.
macro_rules! headers {
    ($($name:literal),*) => {
        &[$((concat!("attention/", $name), include_str!(concat!("kernels/", $name)))),*]
    };
}
pub(super) use headers;

const COMMON_HEADERS: &[(&str, &str)] = headers!("problem.cuh", "quick.cuh", "softmax.cuh");

/// A struct in C++ that has a `run`, and one launch of it.
pub trait Body {
    /// The struct's members.
    type Members: Parameter;
    /// Its template's arguments, as a SKU shows them.
    type Variant: Hash + Display;

    const ENTRY: &'static str;
    /// The names and texts of what it includes beyond [`COMMON_HEADERS`]. The first declares it.
    const HEADERS: &'static [(&'static str, &'static str)];
    const AWAITS_PREVIOUS: bool = false;

    fn members(&self) -> &Self::Members;
    fn variant(&self) -> &Self::Variant;
    /// Its block depends only on its variant.
    fn geometry(&self) -> Geometry;
    /// Its C++ type.
    fn type_name(&self) -> String;

    /// C++ that its type needs first.
    fn definitions(&self, _: &Form) -> String {
        String::new()
    }
}

pub struct Kernel<'a, B> {
    form: Form,
    score: Option<&'a Spliced<'a>>,
    body: B,
}

impl<'a, B: Body> Kernel<'a, B> {
    pub fn new(problem: &Problem, score: Option<&'a Spliced<'a>>, body: B) -> Self {
        Kernel { form: problem.form, score, body }
    }
}

impl<B: Body> Spec for Kernel<'_, B> {
    const FAMILY: &'static str = super::NAME;

    fn render(&self) -> Result<Source, OpError> {
        let Kernel { form, score, body } = self;
        let (page, page_keys) = form.paging.unwrap_or((DType::I32, 0));
        let variables = BTreeMap::from([
            ("header", B::HEADERS[0].0.to_owned()),
            ("element", form.element.storage_name().to_owned()),
            ("cached", form.cached.storage_name().to_owned()),
            ("length", form.length.unwrap_or(DType::I32).storage_name().to_owned()),
            ("page", page.storage_name().to_owned()),
            ("size", form.size.to_string()),
            ("page_keys", page_keys.to_string()),
            ("has_lengths", form.length.is_some().to_string()),
            ("scales_first", form.scales_first.to_string()),
            ("definitions", body.definitions(form)),
            ("kernel", body.type_name()),
            ("assertions", B::Members::assertions("Kernel")),
            ("threads", body.geometry().block[0].to_string()),
            ("entry", B::ENTRY.to_owned()),
            ("score_definition", score.map(Spliced::definition).unwrap_or_default()),
            ("score_parameters", score.map(Spliced::declarations).unwrap_or_default()),
            ("score_body", score.map_or("return score;".to_owned(), Spliced::body)),
        ]);
        let text = render("entry.cu.tera", include_str!("kernels/entry.cu.tera"), &variables)?;
        let headers = B::HEADERS
            .iter()
            .chain(COMMON_HEADERS)
            .map(|&(name, text)| Header { name: name.into(), text: text.into() });
        Ok(Source::new(B::ENTRY.to_owned(), text, headers.collect()))
    }
}

impl<B: Body> Hash for Kernel<'_, B> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (B::ENTRY, self.form, self.body.variant(), self.score).hash(state);
    }
}

impl<B: Body> Display for Kernel<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.form, self.body.variant())?;
        self.score
            .map_or(Ok(()), |score| write!(f, "/{}/{}", score.program, String::from_iter(score.letters())))
    }
}

impl<B: Body> Launchable for Kernel<'_, B> {
    const AWAITS_PREVIOUS: bool = B::AWAITS_PREVIOUS;

    fn geometry(&self) -> Geometry {
        self.body.geometry()
    }

    fn put_parameters(&self, parameters: &mut Parameters) {
        parameters.push(self.body.members());
        self.score.inspect(|score| score.put_parameters(parameters));
    }
}
