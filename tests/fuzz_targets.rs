//! Lets clippy check `fuzz/` with this package's dependencies, and without building libFuzzer:
//!
//! ```sh
//! cargo clippy --test fuzz_targets -- --cfg fuzzing -D warnings
//! ```
#![cfg(fuzzing)]
// Each target's `no_main` means nothing in a module.
#![allow(unused_attributes)]

extern crate self as libfuzzer_sys;
extern crate self as macp_mcp_fuzz;

#[path = "../fuzz/src/lib.rs"]
mod shared;
pub use shared::*;

#[macro_export]
macro_rules! fuzz_target {
    (init: $init:expr, |$input:ident: &[u8]| $body:expr) => {
        pub fn run($input: &[u8]) {
            $init;
            $body
        }
    };
}

#[path = "../fuzz/src/bin"]
pub mod targets {
    pub mod ballots;
    #[path = "classify/main.rs"]
    pub mod classify;
    pub mod display;
    pub mod evidence;
    pub mod hosts;
    pub mod json;
    pub mod lookups;
    #[path = "policy/main.rs"]
    pub mod policy;
    pub mod requests;
    pub mod streams;
}
