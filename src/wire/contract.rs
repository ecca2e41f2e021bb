//! What `build.rs` generates from `contract/`. Reviewers read the copy in `generated/`.
#![allow(dead_code, clippy::all)]

pub const TOOLS: &str = include_str!("../../contract/tools.json");
pub const APPROVER_TOOLS: &str = include_str!("../../contract/approver.json");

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
    #[test]
    fn the_generated_copy_is_current() {
        for file in ["tools.rs", "approver.rs", "policy.rs", "wire.rs"] {
            let built = std::fs::read_to_string(format!("{}/{file}", env!("OUT_DIR"))).unwrap();
            crate::testing::assert_generated(&format!("generated/{file}"), &built);
        }
    }
}
