//! Reading environment variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;

pub const TOKEN_VARIABLE: &str = "MACP_AUTH_TOKEN";
pub const IDENTITY_VARIABLE: &str = "MACP_AGENT_ID";
/// Stands for a secret in an entry that `init` prints.
pub const PLACEHOLDER: &str = "PASTE THE VALUE HERE";

#[derive(Debug, thiserror::Error)]
pub enum EnvError {
    #[error("this user has no state folder: set MACP_MCP_HOME")]
    NoHome,
    #[error("MACP_MCP_HOME: {0}")]
    BadHome(io::Error),
    #[error("{name} must be a positive integer, got {given:?}")]
    NotPositive { name: &'static str, given: String },
}

/// A variable's trimmed value. Empty means unset.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

pub fn positive(name: &'static str) -> Result<Option<u64>, EnvError> {
    let parse = |given: String| match given.parse::<i64>() {
        Ok(number @ 1..) => Ok(number as u64),
        _ => Err(EnvError::NotPositive { name, given }),
    };
    variable(name).map(parse).transpose()
}

/// The state folder.
pub fn home() -> Result<PathBuf, EnvError> {
    let default = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("macp-mcp"));
    let named = MOVED_HOME.get().cloned().or_else(|| variable("MACP_MCP_HOME").map(PathBuf::from));
    std::path::absolute(named.or_else(default).ok_or(EnvError::NoHome)?).map_err(EnvError::BadHome)
}

static MOVED_HOME: std::sync::OnceLock<PathBuf> = std::sync::OnceLock::new();

/// For a process that must leave the user's own state alone. The first folder given stays.
pub fn move_home(folder: PathBuf) -> &'static std::path::Path {
    MOVED_HOME.get_or_init(|| folder)
}

/// The name under which the person at this terminal votes, unless they give another.
pub fn login_name() -> Option<String> {
    let folder = || Some(dirs::home_dir()?.file_name()?.to_string_lossy().into_owned());
    ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(variable).or_else(folder)
}

/// How a system tells variables apart.
#[derive(Clone, Copy)]
pub enum Names {
    Exactly,
    /// Windows, which spells `PATH` as `Path`.
    InAnyCase,
}

pub const NAMES: Names = if cfg!(windows) { Names::InAnyCase } else { Names::Exactly };

impl Names {
    pub fn are_same(self, one: impl AsRef<OsStr>, other: impl AsRef<OsStr>) -> bool {
        self.key(one.as_ref()) == self.key(other.as_ref())
    }

    /// Each variable once, as it was last given.
    pub fn last_of_each<Name: AsRef<OsStr> + Ord, Value>(
        self,
        variables: impl IntoIterator<Item = (Name, Value)>,
    ) -> BTreeMap<Name, Value> {
        let keyed = variables.into_iter().map(|it| (self.key(it.0.as_ref()), it));
        keyed.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    fn key(self, name: &OsStr) -> OsString {
        match self {
            Self::Exactly => name.to_owned(),
            Self::InAnyCase => name.to_ascii_uppercase(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_variable_replaces_one_that_the_system_takes_for_the_same() {
        let given = [("Path", "inherited"), ("HOME", "home"), ("PATH", "policy")];
        let on_windows = [("HOME", "home"), ("PATH", "policy")];
        assert_eq!(Names::InAnyCase.last_of_each(given), on_windows.into());
        assert_eq!(Names::Exactly.last_of_each(given), given.into());
    }
}
