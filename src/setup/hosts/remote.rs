//! A host's entry for a remote server, as a policy's server and the variables of its gate.
//!
//! Values go to those variables as they are written, so the host goes on filling in its references.

use serde_json::{Map, Value, json};

use super::host::Host;
use super::references::has_reference;
use crate::policy::remote::{self, UrlFault};
use crate::text;

/// A false alarm costs only a variable.
const SHORTEST_KEY_IN_PATH: usize = 20;
const URL_KEYS: [&str; 3] = ["httpUrl", "url", "serverUrl"];
/// Those that mean nothing for a program, or that a host refuses beside one.
pub const KEYS: [&str; 12] = [
    "httpUrl",
    "url",
    "serverUrl",
    "transport",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "oauth",
    "auth",
    "scopes",
    "oauth_resource",
];
/// Ways to authenticate that only the host has.
const HOSTS_OWN: [&str; 7] = [
    "headersHelper",
    "http_headers_helper",
    "authProviderType",
    "targetAudience",
    "targetServiceAccount",
    "oauth_resource",
    "bearer_token",
];
/// Codex gives a program none of these unless it is told to.
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"];
const VARIABLE_PREFIX: &str = "MACP_REMOTE_";

/// Not `Debug`: it may hold secrets.
#[derive(Clone)]
pub struct RemoteEntry {
    /// As it is written.
    pub url: String,
    /// Its keys in a policy.
    pub fields: Map<String, Value>,
    pub carried: Vec<Carried>,
    /// The host's own variables that it names.
    pub forwarded: Vec<String>,
    pub obstacle: Option<String>,
}

/// A value that moves into a variable.
#[derive(Clone)]
pub struct Carried {
    pub keys: Vec<String>,
    pub variable: String,
    pub value: String,
}

fn in_capitals(words: &str) -> String {
    words.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase()
}

fn texts(object: &Value) -> impl Iterator<Item = (&String, String)> {
    let members = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    members
        .map(|(key, value)| (key, value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
}

impl RemoteEntry {
    /// `expand` fills in the host's references, if it can.
    pub fn of(
        host: Host,
        name: &str,
        entry: &Value,
        expand: impl Fn(&str) -> Option<String>,
    ) -> Option<Self> {
        let (url_key, url) =
            URL_KEYS.into_iter().find_map(|key| Some((key, entry[key].as_str()?)))?;
        let mut remote = Self {
            url: url.to_owned(),
            fields: Map::new(),
            carried: Vec::new(),
            forwarded: Vec::new(),
            obstacle: None,
        };
        let is_plain = !url.contains(['?', '@', '$'])
            && !has_reference(host, url)
            && !url.split('/').any(text::has_secret)
            && url.split('/').skip(3).all(|part| part.len() < SHORTEST_KEY_IN_PATH);
        let (field, value) = match is_plain {
            true => ("url", url.trim().to_owned()),
            false => ("url_env", remote.carry(&[url_key], &format!("{name} url"), url)),
        };
        remote.fields.insert(field.to_owned(), value.into());
        match expand(url).map(|url| remote::server_url(&url, false)) {
            None | Some(Ok(_)) => {}
            Some(Err(UrlFault::Plain)) => {
                _ = remote.fields.insert("allow_http".into(), true.into())
            }
            Some(Err(why)) => remote.obstacle = Some(format!("its url {why}")),
        }
        remote.take_headers(host, name, entry);
        remote.take_oauth(name, entry, expand);
        if let Some(key) = HOSTS_OWN.into_iter().find(|key| !entry[key].is_null()) {
            remote.obstacle = Some(format!("only its host can honour its {key}"));
        }
        let proxies = PROXY_VARIABLES.into_iter().flat_map(|it| [it.to_owned(), it.to_lowercase()]);
        let is_lost = |name: &String| !host.passes(name) && std::env::var_os(name).is_some();
        remote.forwarded.extend(proxies.filter(|name| host == Host::Codex && is_lost(name)));
        Some(remote)
    }

    /// Gives the variable's name.
    fn carry(&mut self, keys: &[&str], words: &str, value: &str) -> String {
        let variable = format!("{VARIABLE_PREFIX}{}", in_capitals(words));
        let keys = keys.iter().map(|key| key.to_string()).collect();
        self.carried.push(Carried { keys, variable: variable.clone(), value: value.to_owned() });
        variable
    }

    fn take_headers(&mut self, host: Host, name: &str, entry: &Value) {
        let is_wanted = |header: &str| !header.parse().is_ok_and(|it| remote::is_own_header(&it));
        let (mut headers, mut optional) = (Map::new(), Vec::new());
        for list in ["headers", "http_headers"] {
            let given = texts(&entry[list])
                .filter(|(header, value)| is_wanted(header) && !value.trim().is_empty());
            for (header, value) in given {
                let variable =
                    self.carry(&[list, header], &format!("{name} header {header}"), &value);
                headers.insert(header.clone(), variable.into());
                // The host may fill it in with nothing.
                if value.starts_with(['$', '{']) && has_reference(host, &value) {
                    optional.push(header.clone());
                }
            }
        }
        for (header, variable) in texts(&entry["env_http_headers"]).filter(|it| is_wanted(it.0)) {
            headers.insert(header.clone(), variable.clone().into());
            optional.push(header.clone());
            self.forwarded.push(variable);
        }
        self.fields.insert("optional_headers".into(), optional.into());
        self.fields.insert("headers_env".into(), headers.into());
        if let Some(variable) = entry["bearer_token_env_var"].as_str() {
            self.fields.insert("bearer_env".into(), variable.into());
            self.forwarded.push(variable.to_owned());
        }
    }

    fn take_oauth(&mut self, name: &str, entry: &Value, expand: impl Fn(&str) -> Option<String>) {
        let list = if entry["auth"].is_object() { "auth" } else { "oauth" };
        let scopes = Some(("scopes", &entry["scopes"])).filter(|(_, it)| !it.is_null());
        let settings = entry[list].as_object().into_iter().flatten().map(|(key, it)| (&**key, it));
        let mut oauth = Map::new();
        for (key, value) in settings.chain(scopes) {
            let (field, value) = match (&*key.replace('_', "").to_lowercase(), value) {
                ("enabled", _) => continue,
                ("clientsecret", Value::String(secret)) => (
                    "client_secret_env",
                    self.carry(&[list, key], &format!("{name} client secret"), secret).into(),
                ),
                // It is no secret, and a login needs it as much as the gate does.
                ("clientid", Value::String(id)) if expand(id).is_some() => {
                    ("client_id", json!(expand(id)))
                }
                ("scope" | "scopes", Value::String(_)) => ("scopes", json!([value])),
                ("scopes", _) => ("scopes", value.clone()),
                ("redirecturi", _) => ("redirect_uri", value.clone()),
                ("callbackport", _) => {
                    ("redirect_uri", format!("http://localhost:{value}/callback").into())
                }
                _ => {
                    self.obstacle = Some(format!("only its host can honour its {list}.{key}"));
                    continue;
                }
            };
            oauth.insert(field.to_owned(), value);
        }
        self.fields.extend((!oauth.is_empty()).then(|| ("oauth".to_owned(), oauth.into())));
    }

    /// In the order in which a person reads them.
    pub fn policy_fields(&self) -> Vec<(&'static str, Value)> {
        let keys = "url url_env allow_http headers_env optional_headers bearer_env oauth";
        keys.split(' ')
            .map(|key| (key, self.fields.get(key).cloned().unwrap_or_default()))
            .collect()
    }

    /// Without what may be secret.
    pub fn shown_url(&self) -> String {
        let origin = self.url.splitn(4, ['/', '?']).take(3).collect::<Vec<_>>().join("/");
        match self.fields.contains_key("url") {
            true => self.url.clone(),
            false if origin.contains('@') || !origin.contains("://") => text::MASKED.to_owned(),
            false => format!("{origin}/{}", text::MASKED),
        }
    }
}
