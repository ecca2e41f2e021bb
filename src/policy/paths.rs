//! Whether a path lies in a folder.

use std::path::{Component, Path};
use std::sync::Arc;

use cel::ExecutionError;

/// A server resolves a relative path against a folder that we do not know, so "no" would be a guess.
pub fn under(path: Arc<String>, dir: Arc<String>) -> Result<bool, ExecutionError> {
    let (path, dir) = (Path::new(&*path), Path::new(&*dir));
    match origin(path).is_some_and(|from| origin(dir) == Some(from)) {
        true => Ok(is_under(path, dir)),
        false => Err(ExecutionError::function_error(
            "under",
            "give the path in the same form as the folder, usually absolute, and without a `..` that leaves where it starts",
        )),
    }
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
    fn resolve(path: &Path) -> Vec<Component<'_>> {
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
    let (path, dir) = (resolve(path), resolve(dir));
    let rest = path.strip_prefix(dir.as_slice());
    rest.is_some_and(|rest| rest.iter().all(|part| matches!(part, Component::Normal(_))))
}

#[cfg(test)]
mod tests {
    use super::*;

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
