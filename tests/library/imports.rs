//! The layout rule: a folder of `src` imports from the rows below it, or from its own row without
//! a cycle. Only `store` speaks SQL.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{UseTree, visit::Visit};

/// From the top down.
const ROWS: &[&[&str]] = &[
    &["main", "cli", "server", "script"],
    &["service"],
    &["tasks", "schedule", "import"],
    &["session"],
    &["runtime", "channel"],
    &["lane", "steering", "budget", "store", "feed"],
    &["types", "config", "supervise", "ledger", "metrics"],
];

/// Each file's text, by its path under `src`.
type Sources = BTreeMap<String, String>;
type Segments = Vec<String>;

/// Collects every path in a file, with `crate`, `self` and `super` resolved.
#[derive(Default)]
struct Paths {
    module: Segments,
    /// Those that lead into this crate, from its root.
    own: Vec<Segments>,
    /// The first segments of the others.
    outside: BTreeSet<String>,
}

impl Paths {
    fn of(file: &str, source: &str) -> Self {
        let parts = file.trim_end_matches(".rs").split('/');
        let module = parts.filter(|part| !["mod", "lib"].contains(part)).map(Into::into).collect();
        let mut paths = Self { module, ..Self::default() };
        paths.visit_file(&syn::parse_file(source).expect(file));
        paths
    }

    fn add(&mut self, path: Segments) {
        if !["crate", "turnlane", "self", "super"].contains(&&*path[0]) {
            self.outside.insert(path[0].clone());
            return;
        }
        let mut resolved = self.module.clone();
        for segment in path {
            match &*segment {
                "crate" | "turnlane" => resolved.clear(),
                "super" => _ = resolved.pop(),
                "self" => {}
                _ => resolved.push(segment),
            }
        }
        self.own.push(resolved);
    }

    fn add_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |last: &dyn ToString| [prefix, &[last.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_tree(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|t| self.add_tree(prefix, t)),
            UseTree::Name(name) => self.add(with(&name.ident)),
            UseTree::Rename(rename) => self.add(with(&rename.ident)),
            UseTree::Glob(_) => self.add(with(&"*")),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(&[], &item.tree);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        syn::visit::visit_item_mod(self, item);
        self.module.pop();
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    /// A macro's body is only tokens. Printed, those of a path are parted by ` :: `.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let tokens = call.tokens.to_string().replace(" :: ", "→");
        let words = tokens.split(|c: char| !c.is_alphanumeric() && !"_→".contains(c));
        for path in words.filter(|word| word.contains('→')) {
            self.add(path.split('→').map(Into::into).collect());
        }
        self.visit_path(&call.path);
    }
}

fn row(folder: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&folder))
}

fn violations(sources: &Sources) -> BTreeSet<String> {
    // `crate::Handle` is an import from the folder that the root takes it from.
    let exports = Paths::of("lib.rs", &sources["lib.rs"]).own;
    let home = |name: &String| match row(name) {
        Some(_) => Some(name.clone()),
        None if name == "*" => Some("service".into()),
        None => exports.iter().find(|path| path.last() == Some(name)).map(|path| path[0].clone()),
    };
    let (mut found, mut imports) = (BTreeSet::new(), BTreeSet::new());
    for (file, source) in sources.iter().filter(|(file, _)| *file != "lib.rs") {
        let paths = Paths::of(file, source);
        let from = &paths.module[0];
        if row(from).is_none() {
            found.insert(format!("{file} is in no row"));
        }
        if from != "store" && paths.outside.contains("rusqlite") {
            found.insert(format!("{file} uses rusqlite"));
        }
        for to in paths.own.iter().filter_map(|path| home(path.first()?)) {
            if row(&to) < row(from) {
                found.insert(format!("{file} imports {to}, which is above it"));
            } else if to != *from {
                imports.insert((from.clone(), to));
            }
        }
    }
    found.extend(cycles(imports).iter().map(|(from, to)| format!("{from} -> {to} is in a cycle")));
    found
}

/// The imports that are left once those that cannot be part of a cycle have been peeled away.
fn cycles(imports: BTreeSet<(String, String)>) -> BTreeSet<(String, String)> {
    let is_inner = |(from, to): &&(String, String)| {
        imports.iter().any(|other| other.0 == *to) && imports.iter().any(|other| other.1 == *from)
    };
    let inner: BTreeSet<_> = imports.iter().filter(is_inner).cloned().collect();
    if inner == imports { inner } else { cycles(inner) }
}

fn sources() -> Sources {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut sources, mut paths) = (Sources::new(), vec![root.clone()]);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
            sources.insert(name, fs::read_to_string(path).unwrap());
        }
    }
    sources
}

#[test]
fn imports_point_down() {
    let sources = sources();
    assert!(sources.contains_key("session/mod.rs"));
    assert_eq!(violations(&sources), BTreeSet::new());
}

#[test]
fn every_way_to_break_the_rule_is_caught() {
    let upward = "lane/x.rs imports session, which is above it";
    let cases = [
        ("lane/x.rs", "use crate::{types::{Error, Input}, session::{self as s}};", upward),
        ("lane/x.rs", "use super::super::session::*;", upward),
        ("lane/x.rs", "mod inner { use super::super::super::session; }", upward),
        ("lane/x.rs", "fn f(_: Vec<crate::session::Shared>) {}", upward),
        ("lane/x.rs", "fn f() { assert!(crate::session::is_up()); }", upward),
        ("lane/x.rs", "use crate::Handle;", "lane/x.rs imports service, which is above it"),
        ("lane/x.rs", "use crate::budget::BudgetRef;", "lane -> budget is in a cycle"),
        ("lane/x.rs", "fn f() { rusqlite::version(); }", "lane/x.rs uses rusqlite"),
        ("extra/mod.rs", "", "extra/mod.rs is in no row"),
    ];
    for (file, source, violation) in cases {
        let sources = [
            ("lib.rs", "pub use self::{service::{Builder, Handle}, types::*};"),
            ("budget/mod.rs", "use crate::{lane::Seat, types::Error};"),
            (file, source),
        ];
        let found = violations(&sources.map(|(file, text)| (file.into(), text.into())).into());
        assert!(found.contains(violation), "{source}: {found:?}");
    }
}
