//! From one of a policy's `servers` to a [`Server`].

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::Path;

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use url::Url;

use super::fault::Flaw;
use super::process::Process;
use super::remote::{self, Client, ClientProof, Credential, Given, Grant, Oauth, Remote};
use super::server::{Server, Way};
use super::start::is_withheld;
use crate::wire::contract::policy::{OauthV2, OauthV2Grant, ServerV2};

/// One that is `alone` in its gate may leave its command to `--upstream`.
pub(super) fn server(
    key: &str,
    spec: ServerV2,
    alone: bool,
    folder: &Path,
) -> Result<Server, Flaw> {
    Ok(Server {
        key: key.to_owned(),
        prefix: spec.prefix.clone().unwrap_or_default(),
        timeout_ms: spec.timeout_ms.map(NonZeroU64::get),
        wrapped: spec.wrapped.unwrap_or(false),
        optional: spec.optional.unwrap_or(false),
        shared: spec.shared.unwrap_or(false),
        pins: None,
        way: match (&spec.url, &spec.url_env) {
            (None, None) => Way::Process(process(spec, alone, folder)?),
            (Some(url), None) => Way::Remote(remote(Given::Text(url.to_string()), spec, folder)?),
            (None, Some(name)) => Way::Remote(remote(variable("url_env", name)?, spec, folder)?),
            (Some(_), Some(_)) => return Err(Flaw::at("url_env", "cannot be used with url")),
        },
    })
}

fn refuse_any(fields: &[(&str, bool)], why: &str) -> Result<(), Flaw> {
    fields.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(it, _)| Err(Flaw::at(*it, why)))
}

fn check_variable(field: &str, name: &str) -> Result<(), Flaw> {
    if is_withheld(name.as_ref(), None) {
        return Err(Flaw::at(field, format!("{name} is the gate's own and is never passed on")));
    }
    if name.is_empty() || name.contains(['=', '\0']) {
        let name = name.split('=').next().unwrap_or_default();
        return Err(Flaw::at(field, format!("give the variable's name alone, as in {name:?}")));
    }
    Ok(())
}

/// People put the value here, or a reference. So a wrong name is not quoted.
fn variable_name(field: &str, name: &str) -> Result<String, Flaw> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(Flaw::at(field, "give a variable's name alone, as in \"API_TOKEN\""));
    }
    check_variable(field, name).map(|()| name.to_owned())
}

fn variable(field: &str, name: &str) -> Result<Given, Flaw> {
    variable_name(field, name).map(Given::Variable)
}

fn process(spec: ServerV2, alone: bool, folder: &Path) -> Result<Process, Flaw> {
    let foreign = [
        ("headers", !spec.headers.is_empty()),
        ("headers_env", !spec.headers_env.is_empty()),
        ("optional_headers", !spec.optional_headers.is_empty()),
        ("bearer_env", spec.bearer_env.is_some()),
        ("ca_file", spec.ca_file.is_some()),
        ("allow_http", spec.allow_http.is_some()),
        ("oauth", spec.oauth.is_some()),
    ];
    refuse_any(&foreign, "needs a url")?;
    let env_passthrough: Vec<String> = spec.env_passthrough.into_iter().map(String::from).collect();
    spec.env.keys().try_for_each(|name| check_variable("env", name))?;
    env_passthrough.iter().try_for_each(|name| check_variable("env_passthrough", name))?;
    let wrapped = spec.wrapped.unwrap_or(false);
    let command = match spec.command {
        Some(_) if wrapped => {
            return Err(Flaw::at("command", "stays in the host's entry when a server is wrapped"));
        }
        Some(program) => [program.into()].into_iter().chain(spec.args).map(Into::into).collect(),
        None if !alone && !wrapped => {
            return Err(Flaw::at("command", "is required when there are several servers"));
        }
        None if !spec.args.is_empty() => return Err(Flaw::at("args", "needs a command")),
        None => Vec::new(),
    };
    let cwd = spec.cwd.map(|cwd| folder.join(&*cwd));
    Ok(Process { command, cwd, env: spec.env, env_passthrough })
}

fn remote(url: Given, spec: ServerV2, folder: &Path) -> Result<Box<Remote>, Flaw> {
    let foreign = [
        ("command", spec.command.is_some()),
        ("args", !spec.args.is_empty()),
        ("cwd", spec.cwd.is_some()),
        ("env", !spec.env.is_empty()),
        ("env_passthrough", !spec.env_passthrough.is_empty()),
    ];
    refuse_any(&foreign, "is for a server that the gate starts, and this one has a url")?;
    let allows_http = spec.allow_http.unwrap_or(false);
    if let Given::Text(url) = &url {
        refuse_reference("url", url, "url_env")?;
        remote::server_url(url, allows_http).map_err(|why| Flaw::at("url", why))?;
    }
    let headers = headers(spec.headers, spec.headers_env)?;
    let is_from_variable = |name: &HeaderName| {
        headers.iter().any(|(own, given)| own == name && matches!(given, Given::Variable(_)))
    };
    let optional_headers = spec.optional_headers.iter().map(|name| {
        let flaw = || Flaw::at("optional_headers", format!("{name:?} is not in headers_env"));
        name.parse().ok().filter(is_from_variable).ok_or_else(flaw)
    });
    let optional_headers = optional_headers.collect::<Result<_, _>>()?;
    let has_header = headers.iter().any(|(name, _)| name == AUTHORIZATION);
    let credential = match (has_header, spec.bearer_env, spec.oauth) {
        (true, None, None) => Credential::Header,
        (false, Some(name), None) => Credential::BearerIn(variable_name("bearer_env", &name)?),
        (false, None, given) => Credential::Oauth(
            oauth(given.unwrap_or_default(), folder).map_err(|flaw| flaw.under("oauth"))?,
        ),
        (_, _, oauth) => {
            let why = "give only one of bearer_env, oauth and an Authorization header";
            return Err(Flaw::at(if oauth.is_some() { "oauth" } else { "bearer_env" }, why));
        }
    };
    let ca_file = spec.ca_file.map(|file| folder.join(&*file));
    let lent = BTreeMap::new();
    Ok(Remote { url, headers, optional_headers, ca_file, allows_http, credential, lent }.into())
}

/// Hosts' files have these, and a server would be sent the reference itself.
fn refuse_reference(field: &str, text: &str, remedy: &str) -> Result<(), Flaw> {
    refuse_any(
        &[(field, text.contains("${"))],
        &format!("a policy fills in no ${{…}}; use {remedy}"),
    )
}

fn headers(
    texts: BTreeMap<String, String>,
    variables: BTreeMap<String, String>,
) -> Result<Vec<(HeaderName, Given)>, Flaw> {
    let mut headers: Vec<(HeaderName, Given)> = Vec::new();
    let mut add = |field: &str, name: &str, value| {
        let why = match HeaderName::try_from(name) {
            Err(_) => "is not a header's name",
            Ok(name) if remote::is_own_header(&name) => "is a header that the gate sets itself",
            Ok(name) if headers.iter().any(|(other, _)| *other == name) => "is given twice",
            Ok(name) => {
                headers.push((name, value));
                return Ok(());
            }
        };
        Err(Flaw::at(field, why))
    };
    for (name, text) in texts {
        let field = format!("headers.{name}");
        refuse_reference(&field, &text, "headers_env")?;
        let is_broken = HeaderValue::from_bytes(text.as_bytes()).is_err();
        refuse_any(&[(&field, is_broken)], "has a line break or a control character")?;
        add(&field, &name, Given::Text(text))?;
    }
    for (name, source) in variables {
        let field = format!("headers_env.{name}");
        add(&field, &name, variable(&field, &source)?)?;
    }
    Ok(headers)
}

fn oauth(spec: OauthV2, folder: &Path) -> Result<Oauth<Given>, Flaw> {
    let secret = spec.client_secret_env.map(|name| variable("client_secret_env", &name));
    let (id, secret) = (spec.client_id.map(String::from), secret.transpose()?);
    let grant = if spec.grant == Some(OauthV2Grant::ClientCredentials) {
        let for_people = [
            ("redirect_uri", spec.redirect_uri.is_some()),
            ("client_metadata_url", spec.client_metadata_url.is_some()),
        ];
        refuse_any(&for_people, "is not used with client_credentials")?;
        match (id, secret, spec.client_key_file) {
            (Some(client_id), Some(name), None) => {
                Grant::ClientCredentials { client_id, proof: ClientProof::Secret(name) }
            }
            (Some(client_id), None, Some(file)) => Grant::ClientCredentials {
                client_id,
                proof: ClientProof::Key(Given::File(folder.join(&*file))),
            },
            _ => {
                let why = "needs client_id, and one of client_secret_env and client_key_file";
                return Err(Flaw::at("grant", why));
            }
        }
    } else {
        let key = [("client_key_file", spec.client_key_file.is_some())];
        refuse_any(&key, "needs \"grant\": \"client_credentials\"")?;
        let is_document = |url: &Url| url.scheme() == "https" && url.path() != "/";
        let metadata_url = spec.client_metadata_url.map(|text| {
            let flaw = || Flaw::at("client_metadata_url", "must be an https:// URL with a path");
            Url::parse(&text).ok().filter(is_document).ok_or_else(flaw)
        });
        let client = match (id, secret, metadata_url.transpose()?) {
            (Some(id), secret, None) => Client::Registered { id, secret },
            (None, None, metadata_url) => Client::New { metadata_url },
            (Some(_), _, Some(_)) => {
                return Err(Flaw::at("client_metadata_url", "cannot be used with client_id"));
            }
            (None, Some(_), _) => return Err(Flaw::at("client_secret_env", "needs client_id")),
        };
        let is_here = |url: &Url| url.scheme() == "http" && remote::is_loopback(url);
        let redirect_uri = spec.redirect_uri.map(|text| {
            let why = "must be on this machine, as in \"http://localhost:8080/callback\"";
            Url::parse(&text).ok().filter(is_here).ok_or_else(|| Flaw::at("redirect_uri", why))
        });
        Grant::Code { client, redirect_uri: redirect_uri.transpose()? }
    };
    let scopes =
        spec.scopes.iter().flat_map(|it| it.split_whitespace()).map(str::to_owned).collect();
    Ok(Oauth { grant, issuer: spec.issuer.map(String::from), scopes })
}
