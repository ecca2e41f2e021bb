//! The variables by which a program finds the user's screen and browser.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::{Command, Stdio};

const IS_FREEDESKTOP: bool = cfg!(all(unix, not(target_os = "macos")));

/// Any one of these gives a browser somewhere to appear.
const SCREENS: [&str; 4] = ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER", "WSL_DISTRO_NAME"];
const SESSION: [&str; 5] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "XAUTHORITY",
    "DESKTOP_SESSION",
    "KDE_SESSION_VERSION",
    "WSL_INTEROP",
];

pub fn has_screen(is_set: impl Fn(&str) -> bool) -> bool {
    !IS_FREEDESKTOP || SCREENS.into_iter().any(is_set)
}

/// What a browser needs of this process's environment, and none of its secrets. Hosts often strip
/// the desktop's variables, so those are then asked of the user's service manager.
pub fn environment() -> BTreeMap<String, OsString> {
    let own =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let mut found: BTreeMap<_, _> =
        own.filter(|(name, value)| is_for_browser(name) && !value.is_empty()).collect();
    if !has_screen(|name| found.contains_key(name)) {
        for (name, value) in of_service_manager() {
            found.entry(name).or_insert(value);
        }
    }
    found
}

fn is_for_browser(name: &str) -> bool {
    let mut known = super::BASIC_VARIABLES.iter().chain(&SCREENS).chain(&SESSION);
    known.any(|known| known.eq_ignore_ascii_case(name))
        || name.starts_with("LC_")
        || name.starts_with("XDG_")
}

/// Desktops publish their variables there for programs that they did not start themselves.
fn of_service_manager() -> Vec<(String, OsString)> {
    let mut command = Command::new("systemctl");
    command.args(["--user", "show-environment"]).stdin(Stdio::null());
    #[cfg(unix)]
    if super::env::variable("XDG_RUNTIME_DIR").is_none() {
        command
            .env("XDG_RUNTIME_DIR", format!("/run/user/{}", rustix::process::geteuid().as_raw()));
    }
    let listing = command.output().map(|output| output.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let pairs = listing.lines().filter_map(|line| line.split_once('='));
    // It quotes an unusual value as `$'…'`.
    let plain = pairs.filter(|(name, value)| is_for_browser(name) && !value.starts_with("$'"));
    plain.map(|(name, value)| (name.to_owned(), value.into())).collect()
}
