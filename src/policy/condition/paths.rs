//! Whether a path lies in a folder.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use super::budget::Budget;

/// The steps of looking one part of a path up on the disk.
const LOOKUP_STEPS: usize = 100;
const ENTRY_STEPS: usize = 20;
/// Past this many entries, a folder is not searched for a look-alike.
const MAX_ENTRIES: usize = 2000;

/// `None` where "no" would be a guess: a server resolves a relative path against a folder that we
/// do not know.
pub fn under(path: &str, dir: &str) -> Option<bool> {
    let (path, dir) = (Path::new(path), Path::new(dir));
    (origin(path)? == origin(dir)?).then(|| is_under(path, dir))
}

/// Whether `path` leads to `dir` or into it, with links followed on this machine. False in doubt.
pub fn inside(path: &str, dir: &str, budget: &Budget) -> bool {
    let parts = Path::new(path).components().count() + Path::new(dir).components().count();
    if budget.spend(LOOKUP_STEPS * parts).is_err() {
        return false;
    }
    // Some servers trim these, and then follow a link that we did not look at.
    let is_tidied = path
        .ends_with(|last: char| last.is_whitespace() || "\"'\u{feff}".contains(last))
        || (cfg!(unix) && path.contains('\\'));
    let Some(dir) = destination(Path::new(dir), budget) else { return false };
    // The system takes `..` after a link, and many servers before it.
    let readings = [PathBuf::from(path), without_climbing(Path::new(path))];
    !is_tidied
        && readings
            .iter()
            .all(|path| destination(path, budget).is_some_and(|end| end.starts_with(&dir)))
}

/// Where an absolute path leads. Its last parts need not exist yet.
pub fn destination(path: &Path, budget: &Budget) -> Option<PathBuf> {
    let is_absent = |part: &&Path| {
        part.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    };
    let present = path.ancestors().find(|part| !is_absent(part)).filter(|_| path.is_absolute())?;
    // It fails for a link that leads nowhere, through which a write would still create a file.
    let (real, rest) = (present.canonicalize().ok()?, path.strip_prefix(present).ok()?);
    let is_plain = rest.components().all(|part| matches!(part, Component::Normal(_)));
    let is_ascii = rest.iter().next().is_none_or(|name| name.is_ascii());
    (is_plain && (is_ascii || !may_have_lookalike(&real, rest.iter().count() > 1, budget)))
        .then(|| real.join(rest))
}

/// A server may take a name for another that differs only in its Unicode form.
fn may_have_lookalike(folder: &Path, goes_deeper: bool, budget: &Budget) -> bool {
    let Ok(entries) = folder.read_dir() else { return true };
    entries.enumerate().any(|(count, entry)| {
        let is_harmless = |entry: std::fs::DirEntry| {
            // A folder matters only if the path goes on into it.
            let leads_on =
                |kind: std::fs::FileType| kind.is_symlink() || (goes_deeper && kind.is_dir());
            entry.file_name().is_ascii() || entry.file_type().is_ok_and(|kind| !leads_on(kind))
        };
        count == MAX_ENTRIES || budget.spend(ENTRY_STEPS).is_err() || !entry.is_ok_and(is_harmless)
    })
}

#[derive(PartialEq)]
enum Origin<'a> {
    Root,
    /// `~` or `~name`.
    Home(Component<'a>),
    WorkingFolder,
}

/// `None` if `..` climbs out of an unknown folder: the path could come back down anywhere.
fn origin(path: &Path) -> Option<Origin<'_>> {
    if path.has_root() {
        return Some(Origin::Root);
    }
    let mut parts = path.components().peekable();
    let home = parts.next_if(|first| first.as_os_str().as_encoded_bytes().starts_with(b"~"));
    parts.try_fold(0_usize, |depth, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::CurDir => Some(depth),
        _ => Some(depth + 1),
    })?;
    Some(home.map_or(Origin::WorkingFolder, Origin::Home))
}

/// Whether `path` is `dir` or lies inside it, going by the text alone.
pub fn is_under(path: &Path, dir: &Path) -> bool {
    let (path, dir) = (by_text(path), by_text(dir));
    let rest = path.strip_prefix(dir.as_slice());
    rest.is_some_and(|rest| rest.iter().all(|part| matches!(part, Component::Normal(_))))
}

/// With each `..` resolved by the text alone.
pub fn without_climbing(path: &Path) -> PathBuf {
    by_text(path).iter().collect()
}

fn by_text(path: &Path) -> Vec<Component<'_>> {
    let mut parts = Vec::new();
    for part in path.components() {
        match (part, parts.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    #[test]
    fn inside_follows_links_and_is_false_in_doubt() {
        let inside = |path: &str, dir: &str| inside(path, dir, &Budget::new());
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| format!("{}/{path}", root.path().display());
        ["drafts/sub/deep", "drafts2", "src/lib"]
            .iter()
            .for_each(|dir| std::fs::create_dir_all(at(dir)).unwrap());
        for (link, target) in [
            ("drafts/src", "../src"),
            ("drafts/lib", "../src/lib"),
            ("drafts/nowhere", "../src/new"),
            ("drafts/loop", "loop"),
            ("drafts/deep", "sub/deep"),
            ("drafts/sub/\u{e9}", "../../src"),
            ("way-in", "drafts"),
        ] {
            std::os::unix::fs::symlink(target, at(link)).unwrap();
        }
        for path in [
            "drafts",
            "drafts/new",
            "drafts/new/\u{e9}",
            "drafts/\u{e9}",
            "drafts/sub/../x",
            "drafts/deep/x",
            "way-in/x",
        ] {
            assert!(
                inside(&at(path), &at("drafts")) && inside(&at(path), &at("way-in/")),
                "{path}"
            );
        }
        for path in [
            "drafts2/x",
            "drafts/src",
            "drafts/src/new/x",
            "drafts/nowhere",
            "drafts/loop/x",
            "drafts/lib/../x",
            "drafts/deep/../../x",
            "drafts/new/../src/x",
            "drafts/src ",
            "drafts/src'",
            "drafts/sub/e\u{301}/x",
            "drafts/a\0",
            "drafts/..\\x",
        ] {
            assert!(!inside(&at(path), &at("drafts")), "{path:?}");
        }
        assert!(!inside("drafts/x", "drafts") && !inside("~/x", "/") && !inside("", "/"));
    }

    #[test]
    fn containment_is_by_resolved_components() {
        for (path, dir, expected) in [
            ("/srv/a/b", "/srv/a", true),
            ("/srv/a", "/srv/a/", true),
            ("/srv/./x/../a//b", "/srv/a", true),
            ("/../srv/a/b", "/srv/a", true),
            ("/srv/ab", "/srv/a", false),
            ("/srv/a/../b", "/srv/a", false),
            ("srv/a/b", "/srv/a", false),
            ("a/b", ".", true),
            ("a/../../b", ".", false),
            ("/etc", ".", false),
        ] {
            assert_eq!(is_under(Path::new(path), Path::new(dir)), expected, "{path} in {dir}");
        }
    }
}
