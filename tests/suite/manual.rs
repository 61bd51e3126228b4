//! The manual is true to the project.

use std::fs;
use std::path::{Path, PathBuf};

use kernsmith::catalog;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Each page's path, and its text.
fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().unwrap() == "md").chain([root().join("README.md")]);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// What stands between each `start` and the next `end`.
fn between<'a>(text: &'a str, start: &'a str, end: char) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).map(move |rest| rest.split(end).next().unwrap())
}

#[test]
fn every_page_is_listed_and_its_code_is_compiled() {
    let readme = include_str!("../../README.md");
    let doctests =
        ["src/manual.rs", "candle/src/lib.rs"].map(|path| fs::read_to_string(root().join(path)).unwrap());
    for (path, text) in pages() {
        let name = path.strip_prefix(root()).unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(&format!("]({name})")), "{name}");
        assert_eq!(
            text.replace("```rust,ignore", "").contains("```rust"),
            doctests.iter().any(|file| file.contains(name)),
            "{name}"
        );
    }
    assert!(include_str!("../../docs/kernels.md").contains(include_str!("../../docs/scale.cuh")));
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    for (path, text) in pages() {
        for link in between(&text, "](", ')').filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{link} in {}", path.display());
        }
    }
}

#[test]
fn the_names_that_others_map_to_exist() {
    let names: Vec<&str> = between(include_str!("../../docs/names.md"), "`catalog::", '`').collect();
    assert!(names.contains(&"remainder"));
    names.iter().for_each(|name| assert!(catalog::find(name).is_some(), "{name}"));
}
