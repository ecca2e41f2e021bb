//! A gate whose syncs are slow, frozen or failing, by way of `tests/preload/slow_sync.rs`.

use std::process::Command;

use super::{World, project_file};

impl World {
    /// Use it with a runtime that is running already, or that would be slowed too.
    pub fn on_slow_disk(&self, mut gate: Command, sync_ms: u64) -> Command {
        let library = self.path("slow_sync.so");
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings", "-o"]).arg(&library);
        assert!(rustc.arg(project_file("tests/preload/slow_sync.rs")).status().unwrap().success());
        gate.env("LD_PRELOAD", library).env("SYNC_MS", sync_ms.to_string());
        gate
    }

    /// How many have begun.
    pub fn syncs(&self) -> u64 {
        self.path("syncs").metadata().map_or(0, |file| file.len())
    }
}
