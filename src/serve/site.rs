//! The address by which people know the gateway, and the other names to which it answers.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderValue, Request};
use url::Url;

use super::certificate::Certificate;
use crate::macp::launch::RuntimeFolder;
use crate::macp::{Location, Transport};
use crate::os;

/// Only a hint, for the links that `runtime token invite` prints.
const NOTE: &str = "url";

pub struct Site {
    pub origin: String,
    url: Url,
    certificate: Option<Arc<Certificate>>,
}

#[derive(Debug, thiserror::Error)]
pub enum SiteError {
    #[error(
        "--url must be https://NAME or http://localhost, with any port and no path, because browsers offer passkeys nowhere else; {0:?} is not"
    )]
    Unfit(String),
    #[error("pass --url https://NAME, the address at which people reach the proxy")]
    BehindProxy,
    #[error("the certificate has no plain DNS name to make links from: pass --url https://NAME")]
    Nameless,
}

pub fn parse_url(given: &str) -> Result<Url, SiteError> {
    let is_fit = |url: &Url| {
        let is_plain =
            |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it));
        url.as_str() == format!("{}/", url.origin().ascii_serialization())
            && url.domain().is_some_and(is_plain)
            && matches!((url.scheme(), url.domain()), ("https", _) | ("http", Some("localhost")))
    };
    Url::parse(given.trim()).ok().filter(is_fit).ok_or_else(|| SiteError::Unfit(given.to_owned()))
}

/// Where the last gateway on this folder said that it was.
pub fn noted_in(folder: &RuntimeFolder) -> Option<String> {
    os::read_if_present(&folder.0.join(NOTE)).ok()?
}

impl Site {
    pub(super) fn new(
        given: Option<&str>,
        listen: SocketAddr,
        certificate: Option<Arc<Certificate>>,
        is_behind_proxy: bool,
    ) -> Result<Self, SiteError> {
        let url = parse_url(&match (given, &certificate) {
            (Some(given), _) => given.to_owned(),
            (None, _) if is_behind_proxy => return Err(SiteError::BehindProxy),
            (None, Some(it)) => {
                format!("https://{}:{}", it.name().ok_or(SiteError::Nameless)?, listen.port())
            }
            (None, None) => format!("http://localhost:{}", listen.port()),
        })?;
        Ok(Self { origin: url.origin().ascii_serialization(), url, certificate })
    }

    pub(super) fn note_in(&self, folder: &RuntimeFolder) -> io::Result<()> {
        match noted_in(folder) {
            Some(earlier) if earlier.trim() == self.origin => Ok(()),
            _ => os::write_private(&folder.0.join(NOTE), format!("{}\n", self.origin).as_bytes()),
        }
    }

    pub(super) fn name(&self) -> &str {
        self.url.domain().unwrap_or_default()
    }

    /// As gates on other machines name it.
    pub(super) fn as_runtime(&self) -> Location {
        let (host, port) = (self.name(), self.url.port_or_known_default());
        let target =
            format!("{host}:{}", port.unwrap_or_default()).parse().expect("the name is plain");
        Location::Remote { target, transport: Transport::Plaintext }
    }

    /// The Host check stops a site whose name has been pointed at this machine. `local` is the
    /// address at which the request came in.
    pub(super) fn check<Body>(&self, request: &Request<Body>, local: IpAddr) -> Result<(), String> {
        let headers = request.headers();
        let in_header = || Authority::try_from(headers.get(HOST)?.as_bytes()).ok();
        let host = request.uri().authority().cloned().or_else(in_header);
        let Some(host) = host.filter(|host| self.answers_to(host.host(), local)) else {
            return Err(format!(
                "this gateway answers only at {}, and not to that Host",
                self.origin
            ));
        };
        let is_own = |origin: &HeaderValue| {
            let scheme = if self.certificate.is_some() { "https" } else { "http" };
            *origin == self.origin || *origin == format!("{scheme}://{host}")
        };
        let is_own = headers.get_all(ORIGIN).iter().all(is_own);
        is_own.then_some(()).ok_or_else(|| "this gateway answers no page but its own".to_owned())
    }

    fn answers_to(&self, name: &str, local: IpAddr) -> bool {
        let name = name.trim_matches(['[', ']']);
        let is_here = |address: IpAddr| address.is_loopback() || address == local.to_canonical();
        [self.name(), "localhost"].iter().any(|own| own.eq_ignore_ascii_case(name))
            || name.parse().is_ok_and(is_here)
            || self.certificate.as_ref().is_some_and(|certificate| certificate.is_for(name))
    }
}
