//! A server that has a URL, and exactly what is sent to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::{Host, Url};

use super::start::{StartFault, is_withheld};
use crate::os::env::{self, PLACEHOLDER};
use crate::text;
use crate::wire::json;

#[derive(Clone, PartialEq)]
pub struct Remote {
    pub url: Given,
    pub headers: Vec<(HeaderName, Given)>,
    /// Those that are left out when their variable has no value.
    pub optional_headers: Vec<HeaderName>,
    pub ca_file: Option<PathBuf>,
    pub allows_http: bool,
    pub credential: Credential,
    /// Variables that a host's entry gives its gate, and that this process need not have.
    pub lent: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq)]
pub enum Given {
    Text(String),
    Variable(String),
    File(PathBuf),
}

/// What the `Authorization` header comes from.
#[derive(Clone, PartialEq)]
pub enum Credential {
    /// It is among the headers.
    Header,
    BearerIn(String),
    Oauth(Oauth<Given>),
}

/// `S` is a secret, or where to find it.
#[derive(Clone, PartialEq)]
pub struct Oauth<S = String> {
    pub grant: Grant<S>,
    pub issuer: Option<String>,
    pub scopes: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub enum Grant<S = String> {
    /// A person logs in.
    Code { client: Client<S>, redirect_uri: Option<Url> },
    /// The gate gets tokens as itself.
    ClientCredentials { client_id: String, proof: ClientProof<S> },
}

#[derive(Clone, PartialEq)]
pub enum Client<S = String> {
    Registered {
        id: String,
        secret: Option<S>,
    },
    /// It goes by its metadata document where it can, and registers where it cannot.
    New {
        metadata_url: Option<Url>,
    },
}

#[derive(Clone, PartialEq)]
pub enum ClientProof<S = String> {
    Secret(S),
    /// In PEM.
    Key(S),
}

/// A [`Remote`] with its variables and files read. Not `Debug`: it holds secrets.
#[derive(Clone)]
pub struct Address {
    pub key: String,
    pub url: Url,
    has_secret_url: bool,
    pub headers: HeaderMap,
    /// In PEM.
    pub certificates: Option<String>,
    pub allows_http: bool,
    /// `None` if the headers have an `Authorization`.
    pub oauth: Option<Oauth>,
}

/// It quotes nothing, since a URL may hold a secret.
#[derive(Debug, thiserror::Error)]
pub enum UrlFault {
    #[error("is not a URL ({0}); give one such as https://example.com/mcp")]
    Malformed(#[from] url::ParseError),
    #[error("must start with https://")]
    Scheme,
    #[error(
        "is plain HTTP to another machine, which anyone on the way can read; use https://, or set \"allow_http\": true"
    )]
    Plain,
    #[error("has a name or password in it; give an Authorization header in headers_env")]
    Login,
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub fn server_url(text: &str, allows_http: bool) -> Result<Url, UrlFault> {
    let mut url = Url::parse(text)?;
    url.set_fragment(None);
    match url.scheme() {
        "http" if !allows_http && !is_loopback(&url) => Err(UrlFault::Plain),
        "http" | "https" if url.authority().contains('@') => Err(UrlFault::Login),
        "http" | "https" => Ok(url),
        _ => Err(UrlFault::Scheme),
    }
}

/// Whether the protocol decides this header, so that a policy cannot.
pub fn is_own_header(name: &HeaderName) -> bool {
    let own = "accept accept-encoding connection content-length content-type transfer-encoding \
        last-event-id mcp-session-id mcp-protocol-version mcp-method mcp-name";
    own.split(' ').any(|own| name == own) || name.as_str().starts_with("mcp-param-")
}

impl Oauth {
    /// The client that the policy names.
    pub fn client_id(&self) -> Option<&str> {
        match &self.grant {
            Grant::Code { client: Client::Registered { id, .. }, .. } => Some(id),
            Grant::Code { client: Client::New { .. }, .. } => None,
            Grant::ClientCredentials { client_id, .. } => Some(client_id),
        }
    }
}

/// Of a value that is written in the policy itself.
fn may_be_secret(name: &str, value: &str) -> bool {
    text::names_secret(name)
        || text::is_secret_flag(name)
        || value.contains(|it: char| it.is_ascii_digit())
}

impl Address {
    /// What may be secret in the headers and the URL, whole and in parts.
    pub fn secrets(&self) -> impl Iterator<Item = String> + '_ {
        let values = self.headers.values().filter(|value| value.is_sensitive());
        let words = values.filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let in_query = self.url.query_pairs();
        let in_query =
            in_query.filter(|(key, value)| self.has_secret_url || may_be_secret(key, value));
        let in_query = in_query.map(|(_, value)| value.into_owned());
        let parts = self.url.path_segments().into_iter().flatten();
        words.chain(parts.filter(|_| self.has_secret_url)).map(str::to_owned).chain(in_query)
    }
}

/// Reads what a server's keys name, and keeps every fault.
struct Reader<'a> {
    key: &'a str,
    lent: &'a BTreeMap<String, String>,
    withheld: Option<&'a str>,
    faults: Vec<StartFault>,
}

impl Remote {
    /// Unless it is in a variable that is not set.
    pub fn known_url(&self) -> Option<String> {
        Reader { key: "", lent: &self.lent, withheld: None, faults: Vec::new() }
            .given("", &self.url)
    }

    /// Whether it takes anything from this variable.
    pub fn reads(&self, variable: &str) -> bool {
        let secret = match &self.credential {
            Credential::Header => None,
            Credential::BearerIn(name) if name == variable => return true,
            Credential::BearerIn(_) => None,
            Credential::Oauth(oauth) => match &oauth.grant {
                Grant::Code { client: Client::Registered { secret, .. }, .. } => secret.as_ref(),
                Grant::Code { client: Client::New { .. }, .. } => None,
                Grant::ClientCredentials {
                    proof: ClientProof::Secret(it) | ClientProof::Key(it),
                    ..
                } => Some(it),
            },
        };
        let mut all = self.headers.iter().map(|(_, value)| value).chain([&self.url]).chain(secret);
        all.any(|given| matches!(given, Given::Variable(name) if name == variable))
    }

    pub(super) fn address(
        &self,
        key: &str,
        withheld: Option<&str>,
    ) -> Result<Address, Vec<StartFault>> {
        let mut read = Reader { key, lent: &self.lent, withheld, faults: Vec::new() };
        let url = read.given("url_env", &self.url).and_then(|text| {
            let url = server_url(&text, self.allows_http);
            url.map_err(|why| read.unusable("url_env", format!("its value {why}"))).ok()
        });
        let mut headers = HeaderMap::new();
        for (name, given) in &self.headers {
            if let (Given::Variable(variable), true) = (given, self.optional_headers.contains(name))
                && read.value_of(variable).is_none()
            {
                continue;
            }
            let value = read.given("headers_env", given);
            let mut header = read.header("headers_env", name, value);
            if matches!(given, Given::Text(value) if !may_be_secret(name.as_str(), value)) {
                header.iter_mut().for_each(|(_, value)| value.set_sensitive(false));
            }
            headers.extend(header);
        }
        let oauth = match &self.credential {
            Credential::Header => None,
            Credential::BearerIn(name) => {
                let token = read.variable("bearer_env", name);
                let bearer =
                    |token: String| format!("Bearer {}", token.trim_start_matches("Bearer "));
                headers.extend(read.header("bearer_env", &AUTHORIZATION, token.map(bearer)));
                None
            }
            Credential::Oauth(oauth) => read.oauth(oauth),
        };
        let certificates = self.ca_file.as_ref().and_then(|file| read.file("ca_file", file));
        let (key, allows_http) = (key.to_owned(), self.allows_http);
        let has_secret_url = matches!(self.url, Given::Variable(_));
        match url.filter(|_| read.faults.is_empty()) {
            Some(url) => {
                Ok(Address { key, url, has_secret_url, headers, certificates, allows_http, oauth })
            }
            None => Err(read.faults),
        }
    }
}

impl Reader<'_> {
    fn given(&mut self, field: &'static str, given: &Given) -> Option<String> {
        match given {
            Given::Text(text) => Some(text.clone()),
            Given::Variable(name) => self.variable(field, name),
            Given::File(path) => self.file(field, path),
        }
    }

    fn value_of(&self, name: &str) -> Option<String> {
        let lent = self.lent.get(name).map(|it| it.trim().to_owned());
        lent.filter(|value| !value.is_empty()).or_else(|| env::variable(name))
    }

    fn variable(&mut self, field: &'static str, name: &str) -> Option<String> {
        let fault = match self.value_of(name) {
            _ if is_withheld(name.as_ref(), self.withheld) => StartFault::Withheld,
            Some(value) if value != PLACEHOLDER => return Some(value),
            _ => StartFault::Unset,
        };
        self.faults.push(fault(self.key.to_owned(), field, name.to_owned()));
        None
    }

    fn header(
        &mut self,
        field: &'static str,
        name: &HeaderName,
        value: Option<String>,
    ) -> Option<(HeaderName, HeaderValue)> {
        let why = format!("the value for {name} has a line break or a control character");
        let mut value = HeaderValue::from_bytes(value?.as_bytes())
            .map_err(|_| self.unusable(field, why))
            .ok()?;
        value.set_sensitive(true);
        Some((name.clone(), value))
    }

    fn file(&mut self, field: &'static str, path: &Path) -> Option<String> {
        let read = json::read_text(path).map(|(text, _)| text);
        read.map_err(|why| self.unusable(field, format!("{} {why}", path.display()))).ok()
    }

    fn oauth(&mut self, oauth: &Oauth<Given>) -> Option<Oauth> {
        const SECRET: &str = "oauth.client_secret_env";
        let grant = match oauth.grant.clone() {
            Grant::Code { client, redirect_uri } => Grant::Code {
                redirect_uri,
                client: match client {
                    Client::New { metadata_url } => Client::New { metadata_url },
                    Client::Registered { id, secret } => Client::Registered {
                        id,
                        secret: secret.and_then(|it| self.given(SECRET, &it)),
                    },
                },
            },
            Grant::ClientCredentials { client_id, proof } => Grant::ClientCredentials {
                client_id,
                proof: match proof {
                    ClientProof::Secret(it) => ClientProof::Secret(self.given(SECRET, &it)?),
                    ClientProof::Key(it) => {
                        ClientProof::Key(self.given("oauth.client_key_file", &it)?)
                    }
                },
            },
        };
        Some(Oauth { grant, issuer: oauth.issuer.clone(), scopes: oauth.scopes.clone() })
    }

    fn unusable(&mut self, field: &'static str, why: String) {
        self.faults.push(StartFault::Unusable(self.key.to_owned(), field, why));
    }
}
