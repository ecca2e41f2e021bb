//! Misusing a session or a grant does not compile. A snapshot pins each reason.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// The library that was built for this test. Asking cargo for it builds nothing.
fn library() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--offline", "--no-run", "--test=misuse", "--message-format=json"]);
    cargo.args(cfg!(not(debug_assertions)).then_some("--release"));
    cargo.args(cfg!(not(feature = "embedded")).then_some("--no-default-features"));
    // Build scripts watch these, which cargo sets for a test alone.
    let of_this_test = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];
    for (name, _) in std::env::vars_os() {
        if of_this_test.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
            cargo.env_remove(name);
        }
    }
    let built = cargo.output().unwrap();
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let library = messages.map(Result::unwrap).find(|it| it["target"]["name"] == "macp_mcp");
    let library = library.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&built.stderr)));
    library["filenames"][0].as_str().unwrap().into()
}

fn errors_of(case: &str, library: &Path) -> String {
    let folder = library.parent().unwrap();
    let folder = if folder.ends_with("deps") { folder.to_owned() } else { folder.join("deps") };
    let compiled = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args([case, "--edition=2024", "--emit=metadata", "--error-format=json", "-Awarnings"])
        .args(["--out-dir", env!("CARGO_TARGET_TMPDIR")])
        .arg(format!("--extern=macp_mcp={}", library.display()))
        .arg(format!("-Ldependency={}", folder.display()))
        .output()
        .unwrap();
    assert!(!compiled.status.success(), "{case} compiles");
    // The code and the words at fault, since the wording changes with the compiler.
    let describe = |error: Value| {
        let place = error["spans"].as_array()?.iter().find(|it| it["is_primary"] == true)?;
        let (line, column) = (&place["text"][0], |it: &Value| it.as_u64().unwrap() as usize - 1);
        let words = column(&line["highlight_start"])..column(&line["highlight_end"]);
        let code = error["code"]["code"].as_str()?;
        Some(format!("{case}: {code} at `{}`\n", &line["text"].as_str()?[words]))
    };
    let errors = serde_json::Deserializer::from_slice(&compiled.stderr).into_iter::<Value>();
    errors.map(Result::unwrap).filter_map(describe).collect()
}

#[test]
fn misuse_does_not_compile() {
    let names = std::fs::read_dir("tests/misuse").unwrap().map(|it| it.unwrap().file_name());
    let mut cases: Vec<_> = names.map(|name| format!("tests/misuse/{}", name.display())).collect();
    cases.sort();
    let library = library();
    let errors: String = cases.iter().map(|case| errors_of(case, &library)).collect();
    insta::with_settings!({snapshot_path => "../snapshots", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("misuse", errors);
    });
}
