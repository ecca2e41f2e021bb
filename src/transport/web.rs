//! An HTTP client that repeats nothing, and takes nothing to another origin.

use std::error::Error;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use reqwest::{Certificate, Client, Response, StatusCode, redirect, retry};
use url::Url;

use crate::os::{self, env};
use crate::policy::remote::is_loopback;

const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// Node and uvicorn close an idle connection after five seconds. A request that meets that
/// closing cannot be told from one that ran.
const REUSE_WITHIN: Duration = Duration::from_secs(4);
const MAX_REDIRECTS: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum ClientFault {
    #[error("it has no certificate in PEM")]
    NoCertificate,
    #[error("TLS cannot be set up: {0}")]
    Tls(String),
}

/// A client for the origin of `target`. `certificates` are trusted besides the system's.
pub fn client(target: &Url, certificates: Option<&str>) -> Result<Client, ClientFault> {
    os::prepare_tls();
    let trusted = certificates.map(|pem| {
        let found = Certificate::from_pem_bundle(pem.as_bytes()).ok();
        found.filter(|found| !found.is_empty()).ok_or(ClientFault::NoCertificate)
    });
    let trusted = trusted.transpose()?.unwrap_or_default();
    let client = Client::builder()
        .user_agent(concat!("macp-mcp/", env!("CARGO_PKG_VERSION")))
        .retry(retry::never())
        .redirect(redirect::Policy::custom(follow))
        .referer(false)
        .connect_timeout(CONNECT_WITHIN)
        .pool_idle_timeout(REUSE_WITHIN);
    let client = match target.scheme() {
        // Through a proxy, it would leave the machine in the clear.
        "http" if is_loopback(target) => client.no_proxy().tls_certs_only([]),
        // reqwest takes that `*` for names only, and not for addresses.
        _ if proxy_variable("NO_PROXY").is_some_and(|hosts| hosts == "*") => {
            client.no_proxy().tls_certs_merge(trusted)
        }
        _ => client.tls_certs_merge(trusted),
    };
    client.build().map_err(|error| ClientFault::Tls(cause(error)))
}

fn proxy_variable(name: &str) -> Option<String> {
    env::variable(name).or_else(|| env::variable(&name.to_lowercase()))
}

/// The other redirects would turn a POST into a GET.
fn follow(attempt: redirect::Attempt) -> redirect::Action {
    let keeps_method =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    match keeps_method && stays && attempt.previous().len() <= MAX_REDIRECTS {
        true => attempt.follow(),
        false => attempt.stop(),
    }
}

/// What lies at the bottom of `error`, without the URL, which may hold a secret.
pub fn cause(error: reqwest::Error) -> String {
    let url = error.url().filter(|url| url.scheme() == "https" || !is_loopback(url));
    let proxy = url.filter(|_| error.is_connect()).and_then(|url| {
        let names = [format!("{}_PROXY", url.scheme().to_uppercase()), "ALL_PROXY".to_owned()];
        names.into_iter().find(|name| proxy_variable(name).is_some())
    });
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source());
    match causes.last().map(ToString::to_string).unwrap_or_default() {
        _ if error.is_timeout() => "timed out".to_owned(),
        cause if cause.contains("UnknownIssuer") => {
            "its certificate's issuer is unknown; name a private CA in ca_file".to_owned()
        }
        cause if cause.contains("CaUsedAsEndEntity") => {
            "its own certificate is marked as a CA's; it needs one with CA:FALSE".to_owned()
        }
        cause => cause + &proxy.map(|name| format!("; {name} is set")).unwrap_or_default(),
    }
}

/// At most a chunk more than `limit` bytes of the body.
pub async fn start_of(response: &mut Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub fn has_type(response: &Response, wanted: &str) -> bool {
    let given = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let essence = given.and_then(|text| text.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case(wanted))
}

pub fn is_stream(response: &Response) -> bool {
    response.status().is_success() && has_type(response, "text/event-stream")
}
