//! Reads a crate's sources, and works out which file takes what from which other.
//!
//! A name is followed through re-exports and globs to the file that defines it. A re-export alone
//! is no import, and neither is what only tests or comments name.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

pub struct Crate {
    /// By module path, as in `topic::kafka`. The root's is empty.
    files: BTreeMap<String, File>,
    pub imports: BTreeSet<Import>,
    /// The module and the type of each `impl App`.
    pub apps: Vec<(String, String)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub from: String,
    pub to: String,
    pub item: String,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` imports `{}` from `{}`", self.from, self.item, self.to)
    }
}

type Segments = Vec<String>;

#[derive(Default)]
struct File {
    children: Vec<String>,
    defined: BTreeSet<String>,
    /// The path behind each name that a `use` brings in.
    aliases: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Every path that the code names.
    named: BTreeSet<Segments>,
    app: Option<String>,
}

/// What a path leads to.
enum Target {
    Module(String),
    /// The defining module, and the item's name there.
    Item(String, String),
}

impl Crate {
    /// One of the workspace's crates.
    pub fn read(name: &str) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
        Self::parse(&|path| std::fs::read_to_string(root.join(path)).ok())
    }

    /// `read` gives the text of a file by its path under `src`.
    pub fn parse(read: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut files = BTreeMap::new();
        let mut unread = vec![String::new()];
        while let Some(module) = unread.pop() {
            let stem = if module.is_empty() { "lib".into() } else { module.replace("::", "/") };
            let text = read(&format!("{stem}.rs")).or_else(|| read(&format!("{stem}/mod.rs")));
            let text = text.unwrap_or_else(|| panic!("the module `{module}` has no file"));
            let mut file = File::default();
            file.scan(text.parse().expect("it is Rust"), 0, true);
            unread.extend(file.children.iter().map(|child| join(&module, child)));
            files.insert(module, file);
        }
        let apps = files.iter().filter_map(|(name, file)| Some((name.clone(), file.app.clone()?)));
        let mut this = Self { apps: apps.collect(), files, imports: BTreeSet::new() };
        let mut imports = BTreeSet::new();
        for (from, file) in &this.files {
            for path in &file.named {
                match this.resolve(from, path, 0) {
                    Some(Target::Item(to, item)) if to != *from => {
                        imports.insert(Import { from: from.clone(), to, item });
                    }
                    _ => {}
                }
            }
        }
        this.imports = imports;
        this
    }

    pub fn modules(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// `None` for a local name or another crate's. `depth` ends a chase of globs in a circle.
    fn resolve(&self, module: &str, path: &[String], depth: usize) -> Option<Target> {
        let mut module = module.to_owned();
        for (at, name) in path.iter().enumerate() {
            module = match name.as_str() {
                "crate" => String::new(),
                "self" => module,
                "super" => module.rsplit_once("::").map_or("", |(parent, _)| parent).to_owned(),
                _ => match self.look_up(&module, name, at + 1 == path.len(), depth) {
                    Some(Target::Module(inner)) => inner,
                    // A macro has defined it.
                    None if at > 0 && !self.files[&module].aliases.contains_key(name) => {
                        return Some(Target::Item(module, name.clone()));
                    }
                    item => return item,
                },
            };
        }
        Some(Target::Module(module))
    }

    /// A function may have the name of a module, and is then meant at the end of a path.
    fn look_up(&self, module: &str, name: &str, is_last: bool, depth: usize) -> Option<Target> {
        let file = self.files.get(module).filter(|_| depth < 8)?;
        let (is_child, alias) = (file.children.iter().any(|it| it == name), file.aliases.get(name));
        if is_child && !(is_last && alias.is_some()) {
            return Some(Target::Module(join(module, name)));
        }
        if file.defined.contains(name) {
            return Some(Target::Item(module.into(), name.into()));
        }
        if let Some(path) = alias {
            return self.resolve(module, path, depth + 1);
        }
        let own = |glob: &&Segments| {
            ["crate", "self", "super"].contains(&&*glob[0]) || file.children.contains(&glob[0])
        };
        file.globs.iter().filter(own).find_map(|glob| {
            match self.resolve(module, glob, depth + 1)? {
                Target::Module(source) => self.look_up(&source, name, is_last, depth + 1),
                Target::Item(..) => None,
            }
        })
    }
}

fn join(module: &str, child: &str) -> String {
    if module.is_empty() { child.into() } else { format!("{module}::{child}") }
}

/// A word or a mark as it is written, and a group as its opening bracket.
fn spelling(token: &TokenTree) -> String {
    match token {
        TokenTree::Group(group) => match group.delimiter() {
            Delimiter::Brace => "{".into(),
            Delimiter::Parenthesis => "(".into(),
            _ => "[".into(),
        },
        other => other.to_string(),
    }
}

/// A path that was written inside `nesting` inline modules, as the file itself would write it.
fn unnested(mut path: Segments, nesting: usize) -> Segments {
    path.iter_mut().take(nesting).filter(|it| *it == "super").for_each(|it| *it = "self".into());
    path
}

impl File {
    fn scan(&mut self, stream: TokenStream, nesting: usize, is_top: bool) {
        let tokens = Vec::from_iter(stream);
        let words = Vec::from_iter(tokens.iter().map(spelling));
        let word = |at: usize| words.get(at).map_or("", String::as_str);
        let find = |from: usize, ends: &[&str]| {
            (from..words.len()).find(|&at| ends.contains(&word(at))).unwrap_or(words.len())
        };
        let mut at = 0;
        while at < tokens.len() {
            let before = |steps: usize| word(at.wrapping_sub(steps));
            match (&tokens[at], word(at)) {
                (attribute, "[") if attribute.to_string().replace(' ', "") == "[cfg(test)]" => {
                    at = find(at, &[";", "{"]);
                }
                (_, "(") if before(1) == "pub" => {}
                (TokenTree::Group(group), _) => {
                    self.scan(group.stream(), nesting + usize::from(before(2) == "mod"), false);
                }
                (_, "use") if word(at + 1) != "<" => {
                    let is_export = before(1) == "pub" || before(1) == "(" && before(2) == "pub";
                    let end = find(at, &[";"]);
                    self.scan_use(&tokens[at + 1..end], Vec::new(), nesting, is_export);
                    at = end;
                }
                (_, "mod") if word(at + 2) == ";" => self.children.push(word(at + 1).into()),
                (_, "struct" | "enum" | "trait" | "type" | "fn" | "const" | "static") if is_top => {
                    self.defined.insert(word(at + 1).into());
                }
                (TokenTree::Ident(_), first) if before(1) != "fn" => {
                    let is_member = before(1) == "." && before(2) != "."
                        || before(1) == ":" && before(2) == ":";
                    let mut path = vec![first.to_owned()];
                    while [word(at + 1), word(at + 2)] == [":", ":"]
                        && matches!(tokens.get(at + 3), Some(TokenTree::Ident(_)))
                    {
                        at += 3;
                        path.push(word(at).into());
                    }
                    if word(at) == "App" && word(at + 1) == "for" {
                        self.app = Some(word(at + 2).into());
                    }
                    let is_variable = path.len() == 1
                        && !first.starts_with(char::is_uppercase)
                        && word(at + 1) != "(";
                    if !is_member && !is_variable {
                        self.named.insert(unnested(path, nesting));
                    }
                }
                _ => {}
            }
            at += 1;
        }
    }

    fn scan_use(
        &mut self,
        tree: &[TokenTree],
        mut path: Segments,
        nesting: usize,
        is_export: bool,
    ) {
        let mut rename = None;
        for (at, token) in tree.iter().enumerate() {
            match (token, spelling(token).as_str()) {
                (TokenTree::Group(group), _) => {
                    let inner = Vec::from_iter(group.stream());
                    for branch in inner.split(|it| spelling(it) == ",").filter(|it| !it.is_empty())
                    {
                        self.scan_use(branch, path.clone(), nesting, is_export);
                    }
                    return;
                }
                (_, "*") => return self.globs.push(unnested(path, nesting)),
                (_, "as") => {
                    rename = tree.get(at + 1).map(spelling);
                    break;
                }
                (_, "self") if !path.is_empty() => {}
                (TokenTree::Ident(_), name) => path.push(name.into()),
                _ => {}
            }
        }
        let path = unnested(path, nesting);
        if !is_export {
            self.named.insert(path.clone());
        }
        // An inline module's `use super::X` says nothing new about `X`.
        if path.len() != 2 || path[0] != "self" {
            self.aliases.insert(rename.unwrap_or_else(|| path[path.len() - 1].clone()), path);
        }
    }
}
