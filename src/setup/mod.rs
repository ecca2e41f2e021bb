//! Setting a gate up, and finding out what it will do: `init`, `doctor` and `explain`.

pub mod doctor;
pub mod explain;
mod first_policy;
mod host_file;
pub mod init;
pub mod offer;
