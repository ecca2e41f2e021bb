//! What the unit tests share.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn json_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        (-1e15..1e15f64).prop_map(Value::from),
        (-1e-5..1e-5f64).prop_map(Value::from),
        ".{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((".{0,4}", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Compares `text` with `snapshots/{name}.snap`.
pub fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(project_file("snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// The test vectors that ship in a folder of the `macp-runtime` crate.
#[cfg(feature = "embedded")]
pub fn runtime_vectors(folder: &str) -> Vec<Value> {
    let output = std::process::Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--locked", "--filter-platform=host-tuple"])
        .current_dir(project_file(""))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let runtime = packages.iter().find(|package| package["name"] == "macp-runtime").unwrap();
    let folder = Path::new(runtime["manifest_path"].as_str().unwrap()).with_file_name(folder);
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files
        .filter_map(|path| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).ok())
        .filter(|file| file.get("$schema").is_none())
        .collect()
}

pub fn policy(document: Value) -> crate::policy::Policy {
    crate::policy::Policy::from_json(&document, String::new(), Path::new(""), "gate").unwrap()
}

/// Checks the committed copy of a generated file, or rewrites it when asked to.
pub fn assert_generated(path: &str, current: &str) {
    if std::env::var_os("REFRESH_GENERATED").is_some() {
        std::fs::write(project_file(path), current).unwrap();
    }
    assert!(
        std::fs::read_to_string(project_file(path)).unwrap() == current,
        "{path} has drifted: run REFRESH_GENERATED=1 cargo test --lib generated"
    );
}
