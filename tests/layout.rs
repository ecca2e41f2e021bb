//! The layout of `src/` is the design, so it is tested: which way imports go, and who may do I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, Macro, MetaList, UseTree};

/// From the top. A folder imports only from those after it.
const LAYERS: [&str; 19] = [
    "cli",
    "demo",
    "setup",
    "conformance",
    "serve",
    "inbox",
    "approver",
    "tools",
    "embedded",
    "gate",
    "transport",
    "observe",
    "evidence",
    "macp",
    "policy",
    "model",
    "wire",
    "text",
    "os",
];

/// What the gate's core may not name.
const IO: [&str; 16] = [
    "tokio",
    "tracing",
    "std::fs",
    "std::net",
    "std::process",
    "std::thread",
    "std::time",
    "std::env",
    "std::io::stdin",
    "std::io::stdout",
    "std::io::stderr",
    "crate::os",
    "crate::observe::log",
    "crate::evidence::audit::writer::Log",
    "crate::macp::client",
    "crate::macp::session::Session",
];

type Name = Vec<String>;

#[derive(Default)]
struct Tree {
    /// Each file's module, and every path that it names, from `crate` or another crate.
    files: BTreeMap<Name, Vec<Name>>,
    /// What each `use` brings into a module.
    aliases: BTreeMap<Name, Name>,
}

struct Reader<'a> {
    tree: &'a mut Tree,
    file: Name,
    module: Name,
}

fn name(text: &str) -> Name {
    text.split("::").map(str::to_owned).collect()
}

impl Reader<'_> {
    fn note(&mut self, path: &[String]) -> Name {
        let mut whole = match path[0].as_str() {
            "self" | "super" => self.module.clone(),
            _ => Vec::new(),
        };
        for part in path.iter().filter(|part| *part != "self") {
            if part == "super" { drop(whole.pop()) } else { whole.push(part.clone()) }
        }
        self.tree.files.entry(self.file.clone()).or_default().push(whole.clone());
        whole
    }

    /// The input of a macro or an attribute is not parsed, so its paths are found in its text.
    fn note_tokens(&mut self, tokens: &impl ToString) {
        let text = tokens.to_string().replace(" :: ", "::");
        let words = text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
        words.filter(|word| word.contains("::")).for_each(|word| drop(self.note(&name(word))));
    }

    fn note_use(&mut self, tree: &UseTree, before: &[String]) {
        let with = |part: &syn::Ident| [before, &[part.to_string()]].concat();
        let (target, alias) = match tree {
            UseTree::Path(path) => return self.note_use(&path.tree, &with(&path.ident)),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.note_use(item, before));
            }
            UseTree::Glob(_) => return drop(self.note(before)),
            UseTree::Name(leaf) => (self.note(&with(&leaf.ident)), None),
            UseTree::Rename(leaf) => (self.note(&with(&leaf.ident)), Some(leaf.rename.to_string())),
        };
        let alias = alias.or_else(|| target.last().cloned()).unwrap();
        self.tree.aliases.insert([&self.module[..], &[alias]].concat(), target);
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.note_use(&item.tree, &[]);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        self.module.push(item.ident.to_string());
        visit::visit_item_mod(self, item);
        self.module.pop();
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.note(&path.segments.iter().map(|part| part.ident.to_string()).collect::<Name>());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &Macro) {
        self.note_tokens(&call.tokens);
        visit::visit_macro(self, call);
    }

    fn visit_meta_list(&mut self, attribute: &MetaList) {
        self.note_tokens(&attribute.tokens);
        visit::visit_meta_list(self, attribute);
    }
}

impl Tree {
    fn of_project() -> Self {
        let mut tree = Self::default();
        tree.add_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "crate");
        assert!(tree.files.len() > 100);
        tree
    }

    fn add_folder(&mut self, folder: &Path, module: &str) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let inner = match path.file_stem().unwrap().to_str().unwrap() {
                "mod" | "lib" => module.to_owned(),
                stem => format!("{module}::{stem}"),
            };
            if path.is_dir() {
                self.add_folder(&path, &inner);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.add(&inner, &std::fs::read_to_string(path).unwrap());
            }
        }
    }

    fn add(&mut self, module: &str, source: &str) {
        self.files.entry(name(module)).or_default();
        Reader { tree: self, file: name(module), module: name(module) }
            .visit_file(&syn::parse_file(source).unwrap());
    }

    /// Where `path` leads, past any re-export.
    fn resolve(&self, path: &[String]) -> Name {
        let through = |length: usize| {
            let target = self
                .aliases
                .get(&path[..length])
                .filter(|_| !self.files.contains_key(&path[..length]))?;
            Some(self.resolve(&[target, &path[length..]].concat()))
        };
        (1..=path.len()).find_map(through).unwrap_or_else(|| path.to_vec())
    }

    fn imports(&self) -> impl Iterator<Item = (&Name, Name)> {
        self.files.iter().flat_map(move |(file, paths)| {
            paths.iter().map(move |path| {
                let local = [&file[..], &path[..1]].concat();
                let is_local = self.aliases.contains_key(&local) || self.files.contains_key(&local);
                (
                    file,
                    self.resolve(&if is_local { [&file[..], path].concat() } else { path.clone() }),
                )
            })
        })
    }

    fn upward_imports(&self) -> Vec<String> {
        let layer = |path: &Name| {
            LAYERS
                .iter()
                .position(|layer| path[0] == "crate" && path.get(1).is_some_and(|own| own == layer))
        };
        let goes_up = |(file, path): &(&Name, Name)| {
            layer(path).zip(layer(file)).is_some_and(|(to, from)| to < from)
        };
        self.imports().filter(goes_up).map(describe).collect()
    }

    /// The files and folders that import themselves through others of the same folder. A folder's
    /// `mod.rs` is the folder itself, and no sibling of its files.
    fn circles(&self) -> Vec<String> {
        let mut uses = BTreeMap::<Name, BTreeSet<Name>>::new();
        for (file, path) in self.imports() {
            let shared = file.iter().zip(&path).take_while(|(a, b)| a == b).count();
            if let Some((from, to)) =
                file.get(..=shared).zip(path.get(..=shared)).filter(|_| shared > 1)
            {
                uses.entry(from.to_vec()).or_default().insert(to.to_vec());
            }
        }
        let returns_to = |start: &&Name| {
            let (mut reached, mut next) = (BTreeSet::new(), vec![*start]);
            while let Some(from) = next.pop() {
                next.extend(uses.get(from).into_iter().flatten().filter(|to| reached.insert(*to)));
            }
            reached.contains(start)
        };
        uses.keys().filter(returns_to).map(|module| module.join("::")).collect()
    }

    fn uses_of(&self, banned: &[&str], applies: impl Fn(&str) -> bool) -> Vec<String> {
        let is_banned = |path: &Name| banned.iter().any(|start| path.starts_with(&name(start)));
        self.imports()
            .filter(|(file, path)| applies(&file.join("::")) && is_banned(path))
            .map(describe)
            .collect()
    }
}

fn describe((file, path): (&Name, Name)) -> String {
    format!("{} uses {}", file.join("::"), path.join("::"))
}

const NONE: [&str; 0] = [];

#[test]
fn src_holds_the_layers_and_three_files() {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").read_dir().unwrap();
    let found: BTreeSet<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| !name.starts_with('.'))
        .collect();
    assert_eq!(
        found,
        LAYERS
            .iter()
            .chain(&["lib.rs", "main.rs", "testing.rs"])
            .map(|name| name.to_string())
            .collect()
    );
}

#[test]
fn a_folder_imports_only_from_those_below_it() {
    assert_eq!(Tree::of_project().upward_imports(), NONE);
}

#[test]
fn no_folder_has_a_circle_of_imports() {
    assert_eq!(Tree::of_project().circles(), NONE);
}

#[test]
fn only_the_command_line_knows_clap_and_only_the_driver_does_the_gates_io() {
    let tree = Tree::of_project();
    assert_eq!(tree.uses_of(&["clap"], |file| !file.starts_with("crate::cli")), NONE);
    let is_core =
        |file: &str| file.starts_with("crate::gate::") && !file.starts_with("crate::gate::driver");
    assert_eq!(tree.uses_of(&IO, is_core), NONE);
}

#[test]
fn the_checks_see_through_groups_re_exports_inline_paths_and_macros() {
    let mut tree = Tree::default();
    tree.add("crate", "pub use self::gate::Cleared;");
    tree.add("crate::gate", "pub use self::a::A;");
    tree.add("crate::gate::a", "use super::b::{self, B}; #[derive(clap::Args)] struct A;");
    tree.add("crate::gate::b::deep", "use crate::{wire, gate::A};");
    tree.add("crate::gate::c", "use super::a; use std::io; fn f() { io::stdout(); }");
    tree.add(
        "crate::wire::x",
        "fn f() { super::super::policy::g(); h!(crate::Cleared); crate::os::i() }",
    );
    assert_eq!(tree.circles(), ["crate::gate::a", "crate::gate::b"]);
    assert_eq!(
        tree.upward_imports(),
        ["crate::wire::x uses crate::policy::g", "crate::wire::x uses crate::gate::Cleared"]
    );
    assert_eq!(tree.uses_of(&["clap"], |_| true), ["crate::gate::a uses clap::Args"]);
    assert_eq!(
        tree.uses_of(&IO, |file| file.contains("gate")),
        ["crate::gate::c uses std::io::stdout"]
    );
}
