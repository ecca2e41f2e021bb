//! What the targets share. A target is a list of checks, and each input goes to all of them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

/// It panics at a fault, and is `Some` only if the parser accepted the input and was held to its property.
pub type Check = fn(&[u8]) -> Option<()>;

/// `borrowed` are seeds from the repository's fixtures, beside those in `seeds/`.
#[macro_export]
macro_rules! target {
    (checks: [$($check:ident),+] $(, borrowed: $borrowed:expr)?) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::start(
                env!("CARGO_CRATE_NAME"),
                &[$((stringify!($check), $check)),+],
                &[$(&$borrowed)?],
            ),
            |input: &[u8]| {
                $($check(input);)+
            }
        );
    };
}

/// Puts the seeds in the corpus, and refuses to run a check that none of them passes through.
pub fn start(target: &str, checks: &[(&str, Check)], borrowed: &[&[Vec<u8>]]) {
    // libFuzzer's hook aborts even at a panic that the product catches.
    drop(std::panic::take_hook());
    let seeds = [files_in(&format!("fuzz/seeds/{target}")), borrowed.concat()].concat();
    let corpus = in_repository("fuzz/corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
    for (name, check) in checks {
        assert!(seeds.iter().any(|seed| check(seed).is_some()), "no seed reaches `{name}`");
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The bytes of each file in a folder of the repository.
pub fn files_in(folder: &str) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(in_repository(folder)).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().filter(|path| path.is_file()).map(|path| fs::read(path).unwrap()).collect()
}

/// For the parsers that take only a path.
pub fn scratch_file(name: &str, bytes: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    let path = FOLDER.path().join(name);
    // Some file systems flush a file that is truncated and written again.
    let _ = fs::remove_file(&path);
    fs::write(&path, bytes).unwrap();
    path
}

pub fn utf8(input: &[u8]) -> Option<&str> {
    str::from_utf8(input).ok()
}

/// serde_json's reading, as an oracle. It gives some keys a meaning of its own, so those have none.
pub fn tree(text: &str) -> Option<serde_json::Value> {
    serde_json::from_str(text).ok().filter(|_| !text.contains("serde_json"))
}
