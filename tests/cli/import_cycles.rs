//! No modules of a crate in the workspace import each other.
//!
//! A cycle is a set of sibling modules that each import the others, directly or through others.
//! A module includes its descendants, and a re-export is followed to the module that defines the
//! name. Imports between a module and its own ancestors do not count: a child that uses a type from
//! its parent's `mod.rs` is ordinary Rust. Unit tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::user::walk;

/// The segments of a path. That of a crate's root module is empty.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// What `use` brings in, by the name that it gets.
    names: BTreeMap<String, Segments>,
    /// Those paths, and any other that starts with `crate`, `super` or `self`.
    paths: Vec<Segments>,
}

impl Module {
    fn parse(source: &str) -> Self {
        let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = source.lines().filter(|line| !line.trim_start().starts_with("//"));
        let code = lines.collect::<Vec<_>>().join("\n");
        let pattern = r"(?m)^ *(?:pub\S* )?use ([^;]+);|\b((?:crate|super|self)(?:::\w+)+)";
        let mut module = Self::default();
        for found in Regex::new(pattern).unwrap().captures_iter(&code) {
            match found.get(1) {
                Some(tree) => module.add_use_tree(tree.as_str(), !found[0].starts_with(' ')),
                None => module.paths.push(segments(&found[2])),
            }
        }
        module
    }

    fn add_use_tree(&mut self, tree: &str, is_top_level: bool) {
        let mut prefixes = vec![String::new()];
        for piece in tree.split_inclusive(['{', '}', ',']) {
            let text = piece.trim_end_matches(['{', '}', ',']).trim();
            let whole = format!("{}{text}", prefixes.last().unwrap());
            if piece.ends_with('{') {
                prefixes.push(whole);
                continue;
            }
            if !text.is_empty() {
                let (path, alias) = whole.split_once(" as ").unzip();
                let path = segments(path.unwrap_or(&whole).trim_end_matches("::self"));
                if is_top_level {
                    self.names
                        .insert(alias.unwrap_or(path.last().unwrap()).to_owned(), path.clone());
                }
                self.paths.push(path);
            }
            if piece.ends_with('}') {
                prefixes.pop();
            }
        }
    }
}

fn segments(path: &str) -> Segments {
    path.split("::").filter(|it| !it.is_empty()).map(str::to_owned).collect()
}

struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(src: &Path) -> Self {
        let files = walk(src).into_iter().filter(|it| it.extension().is_some_and(|it| it == "rs"));
        let modules = files.filter_map(|file| {
            let inside = file.strip_prefix(src).unwrap().with_extension("");
            let mut path = segments(&inside.to_str().unwrap().replace('/', "::"));
            path.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
            let is_own = !path.iter().any(|name| name == "bin" || name == "tests");
            is_own.then(|| (path, Module::parse(&fs::read_to_string(&file).unwrap())))
        });
        Self(modules.collect())
    }

    /// The module that defines what `path` means in the module `at`; `None` for another crate's.
    fn definer(&self, at: &[String], path: &[String]) -> Option<Segments> {
        let mut at = at.to_vec();
        for (index, name) in path.iter().enumerate() {
            let child = [&at[..], &path[index..=index]].concat();
            match name.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ => {
                    let import = self.0.get(&at)?.names.get(name).filter(|it| it[0] != *name);
                    return match import {
                        Some(import) => self.definer(&at, &[import, &path[index + 1..]].concat()),
                        None => (index > 0).then_some(at),
                    };
                }
            }
        }
        Some(at)
    }

    /// Each import that is part of a cycle.
    fn imports_in_cycles(&self) -> Vec<String> {
        let mut imports = BTreeMap::<(Segments, Segments), BTreeSet<&str>>::new();
        for (user, module) in &self.0 {
            for path in &module.paths {
                let Some(used) = self.definer(user, path) else { continue };
                if let Some(depth) = user.iter().zip(&used).position(|(a, b)| a != b) {
                    let siblings = (user[..=depth].to_vec(), used[..=depth].to_vec());
                    imports.entry(siblings).or_default().insert(path.last().unwrap());
                }
            }
        }
        let reaches = |start: &Segments, goal: &Segments| {
            let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
            while let Some(at) = open.pop() {
                let next = imports.keys().filter(|(from, _)| from == at).map(|(_, to)| to);
                open.extend(next.filter(|to| seen.insert(*to)));
            }
            seen.contains(goal)
        };
        let in_cycles = imports.iter().filter(|((from, to), _)| reaches(to, from));
        in_cycles
            .map(|((from, to), names)| {
                format!("{} -> {}: {names:?}", from.join("::"), to.join("::"))
            })
            .collect()
    }
}

/// The folders of the workspace's members, relative to its root.
fn members(root: &Path) -> Vec<PathBuf> {
    let manifest: toml::Table =
        fs::read_to_string(root.join("Cargo.toml")).unwrap().parse().unwrap();
    let mut members = Vec::new();
    for member in manifest["workspace"]["members"].as_array().unwrap() {
        let member = member.as_str().unwrap();
        match member.strip_suffix("/*") {
            Some(parent) => {
                let entries = fs::read_dir(root.join(parent)).unwrap();
                members.extend(entries.map(|it| Path::new(parent).join(it.unwrap().file_name())));
            }
            None => members.push(member.into()),
        }
    }
    members
}

#[test]
fn no_crate_has_an_import_cycle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut found = Vec::new();
    for member in members(&root) {
        let imports = Crate::read(&root.join(&member).join("src")).imports_in_cycles();
        found.extend(imports.iter().map(|import| format!("{}: {import}", member.display())));
    }
    assert!(found.is_empty(), "these imports form cycles:\n{}", found.join("\n"));
}

#[test]
fn a_cycle_is_found_through_re_exports_and_descendants_and_a_parents_type_is_none() {
    let imports_with = |c: &str| {
        let files = [
            ("", "pub use a::{A as Renamed, inner::{self, Inner}};\npub struct Root;"),
            ("a", "use crate::Root;"),
            ("a::inner", "use super::A;\nuse crate::{\n    b::B,\n    Root,\n};"),
            ("b", "fn b() { super::c::f() }"),
            ("c", c),
        ];
        let modules = files.map(|(path, source)| (segments(path), Module::parse(source)));
        Crate(modules.into()).imports_in_cycles()
    };
    assert_eq!(imports_with("use crate::Root;\nuse std::a::A;\n// crate::a::A"), [""; 0]);
    let cycle = [r#"a -> b: {"B"}"#, r#"b -> c: {"f"}"#, r#"c -> a: {"Renamed"}"#];
    assert_eq!(imports_with("use super::Renamed;"), cycle);
}
