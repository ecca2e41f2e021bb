//! OAuth for remote servers. rmcp finds the authorization server and runs a person's login. The
//! tokens are kept and renewed here, because several gates share them.

mod authority;
mod error;
mod grants;
mod keeper;
mod login;
mod redirect;
mod store;

use std::path::Path;

pub use self::error::OauthError;
pub use self::keeper::Keeper;
pub use self::login::Login;
pub use self::redirect::Redirect;
use crate::text;

pub fn login_command(server: &str, policy: &Path) -> String {
    let policy = std::path::absolute(policy).unwrap_or_else(|_| policy.to_owned());
    let [server, policy] = [server, &policy.to_string_lossy()].map(text::shell_word);
    format!("macp-mcp login {server} --policy {policy}")
}
