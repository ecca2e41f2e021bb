//! Disks that are slow or failing, by way of `tests/preload`.

use std::path::PathBuf;
use std::process::Command;

use super::{World, project_file};

impl World {
    /// Builds a library for `LD_PRELOAD`.
    pub fn preload(&self, name: &str) -> PathBuf {
        let (source, library) =
            (project_file(&format!("tests/preload/{name}.rs")), self.path("preload.so"));
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings", "-o"]).arg(&library);
        assert!(rustc.arg(source).status().unwrap().success());
        library
    }

    /// Use it with a runtime that is running already, or that would be slowed too.
    pub fn on_slow_disk(&self, mut gate: Command, sync_ms: u64) -> Command {
        gate.env("LD_PRELOAD", self.preload("slow_sync")).env("SYNC_MS", sync_ms.to_string());
        gate
    }

    /// How many have begun.
    pub fn syncs(&self) -> u64 {
        self.path("syncs").metadata().map_or(0, |file| file.len())
    }
}
