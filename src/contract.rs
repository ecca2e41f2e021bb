//! What `build.rs` generates from `contract/`. Reviewers read the copy in `generated/`.
#![allow(dead_code, clippy::all)]

pub const TOOLS: &str = include_str!("../contract/tools.json");
pub const APPROVER_TOOLS: &str = include_str!("../contract/approver.json");

pub mod tools {
    include!(concat!(env!("OUT_DIR"), "/tools.rs"));
}

pub mod approver {
    include!(concat!(env!("OUT_DIR"), "/approver.rs"));
}

pub mod policy {
    include!(concat!(env!("OUT_DIR"), "/policy.rs"));
}

pub mod wire {
    include!(concat!(env!("OUT_DIR"), "/wire.rs"));
}

#[cfg(test)]
mod tests {
    use std::{env, fs, path::Path};

    #[test]
    fn generated_copy_is_current() {
        for file in ["tools.rs", "approver.rs", "policy.rs", "wire.rs"] {
            let built = fs::read_to_string(Path::new(env!("OUT_DIR")).join(file)).unwrap();
            let copy = Path::new(env!("CARGO_MANIFEST_DIR")).join("generated").join(file);
            if env::var_os("REFRESH_GENERATED").is_some() {
                fs::write(&copy, &built).unwrap();
            }
            assert!(
                fs::read_to_string(&copy).unwrap() == built,
                "generated/{file} has drifted: run REFRESH_GENERATED=1 cargo test --lib generated"
            );
        }
    }
}
