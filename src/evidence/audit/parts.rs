//! The files of one log. A gateway's goes on from `ID.jsonl` to `ID.000002.jsonl`, and so on.

use std::fs;
use std::path::{Path, PathBuf};

const DIGITS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    /// The folder, and the log's id.
    base: PathBuf,
    /// From 1.
    pub number: u32,
    pub path: PathBuf,
}

impl Part {
    pub fn at(path: &Path) -> Self {
        let stem = path.with_extension("");
        let digits = stem.extension().and_then(|it| it.to_str()).filter(|it| it.len() == DIGITS);
        match digits.and_then(|it| it.parse().ok()).filter(|number| *number > 1) {
            Some(number) => Self { base: stem.with_extension(""), number, path: path.to_owned() },
            None => Self { base: stem, number: 1, path: path.to_owned() },
        }
    }

    /// The oldest that is left of the log `id`.
    pub fn first_of(folder: &Path, id: &str) -> Option<Self> {
        Self::at(&folder.join(format!("{id}.jsonl"))).all().into_iter().next()
    }

    pub fn log(&self) -> String {
        self.base.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn next(&self) -> Self {
        let (number, mut path) = (self.number + 1, self.base.clone().into_os_string());
        path.push(format!(".{number:0DIGITS$}.jsonl"));
        Self { base: self.base.clone(), number, path: path.into() }
    }

    /// This one and those after it, as far as they are there.
    pub fn all(&self) -> Vec<Self> {
        if self.path.is_file() {
            return std::iter::successors(Some(self.clone()), |it| {
                Some(it.next()).filter(|it| it.path.is_file())
            })
            .collect();
        }
        let files = self.base.parent().and_then(|folder| fs::read_dir(folder).ok());
        let parts = files.into_iter().flatten().flatten().map(|file| Self::at(&file.path()));
        let later =
            parts.filter(|it| it.base == self.base && it.number > self.number && it.path.is_file());
        later.min().map(|first| first.all()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_six_digits_make_a_later_part() {
        let read = |name: &str| (Part::at(name.as_ref()).log(), Part::at(name.as_ref()).number);
        assert_eq!(read("a/run.000012.jsonl"), ("run".into(), 12));
        assert_eq!(read("a/my.2026.jsonl"), ("my.2026".into(), 1));
        assert_eq!(
            Part::at("a/my.log.jsonl".as_ref()).next().path,
            Path::new("a/my.log.000002.jsonl")
        );
    }
}
