//! What a host's file switches off: whole entries, and single tools.

use serde_json::Value;

use super::host::Host;
use crate::policy::Glob;
use crate::wire::contract::policy::Origin;

/// Each name may have wildcards.
#[derive(Clone, Default)]
pub struct Filter {
    pub only: Option<Vec<String>>,
    pub never: Vec<String>,
}

/// An entry's keys that this file understands.
pub const KEYS: [&str; 7] = [
    "disabled",
    "enabled",
    "includeTools",
    "enabled_tools",
    "excludeTools",
    "disabled_tools",
    "disabledTools",
];

fn names(list: &Value) -> Option<Vec<String>> {
    // Gemini lets a tool's name be followed by brackets.
    let name = |item: &Value| Some(item.as_str()?.split('(').next()?.to_owned());
    Some(list.as_array()?.iter().filter_map(name).collect())
}

impl From<Option<&Origin>> for Filter {
    fn from(origin: Option<&Origin>) -> Self {
        origin.map_or_else(Self::default, |it| Self {
            only: it.only.clone(),
            never: it.never.clone(),
        })
    }
}

impl Filter {
    /// `settings` is the whole file, or a project's part of it.
    pub(super) fn of(host: Host, name: &str, entry: &Value, settings: &Value) -> Self {
        let own = ["excludeTools", "disabled_tools", "disabledTools"].map(|key| names(&entry[key]));
        let mut never: Vec<_> = own.into_iter().flatten().flatten().collect();
        let without = |tool: &str, prefixes: &[String]| {
            prefixes.iter().find_map(|prefix| tool.strip_prefix(prefix)).map(str::to_owned)
        };
        match host {
            Host::Gemini => {
                let lists = [&settings["tools"]["exclude"], &settings["excludeTools"]];
                let prefixes = [format!("mcp_{name}_"), format!("{name}__"), String::new()];
                let hides_all =
                    |list: &Value| names(list).is_some_and(|it| it.contains(&"mcp_*".into()));
                never.extend(lists.into_iter().any(hides_all).then(|| "*".to_owned()));
                let excluded = lists.into_iter().filter_map(names).flatten();
                never.extend(excluded.filter_map(|tool| without(&tool, &prefixes)));
            }
            Host::Opencode => {
                let switches = ["tools", "permission"].map(|key| settings[key].as_object());
                let switches = switches.into_iter().flatten().flatten();
                let off = switches.filter(|(_, value)| **value == false || **value == "deny");
                let prefixes = [format!("{name}_"), name.to_owned()];
                never.extend(off.filter_map(|(tool, _)| without(tool, &prefixes)));
            }
            _ => {}
        }
        Self { only: names(&entry["includeTools"]).or(names(&entry["enabled_tools"])), never }
    }

    pub fn hides(&self, tool: &str) -> bool {
        let names = |list: &Vec<String>| list.iter().any(|name| Glob::new(name).matches(tool));
        names(&self.never) || self.only.as_ref().is_some_and(|only| !names(only))
    }
}

pub(super) fn is_disabled(name: &str, entry: &Value, settings: &Value) -> bool {
    let has_name = |pointer| {
        let list = names(settings.pointer(pointer)?).filter(|list| !list.is_empty())?;
        Some(list.iter().any(|listed| listed == "*" || listed.eq_ignore_ascii_case(name)))
    };
    let barred =
        ["/mcp/excluded", "/excludeMCPServers", "/disabledMcpServers", "/disabledMcpjsonServers"]
            .map(has_name);
    let admitted = ["/mcp/allowed", "/allowMCPServers"].map(has_name);
    entry["disabled"] == true
        || entry["enabled"] == false
        || barred.contains(&Some(true))
        || admitted.contains(&Some(false))
}
