//! HTTP/2 connections to one runtime.
//!
//! A runtime allows 128 streams on a connection. If held calls filled them, the requests that
//! would release those calls could not be sent. So long streams get connections of their own.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

use super::error::{Code, Result, RuntimeError};
use super::launch;
use super::settings::{Location, Transport};
use crate::wire::pb::macp_runtime_service_client::MacpRuntimeServiceClient;

const STREAMS_PER_CONNECTION: usize = 100;
const MAX_MESSAGE_BYTES: usize = 128 << 20;

pub type Stub = MacpRuntimeServiceClient<Channel>;

/// Opens a connection to a runtime in this process.
pub type Dial = Arc<dyn Fn() -> DuplexStream + Send + Sync>;

pub struct Connections {
    location: Location,
    /// With it, `location` is only what others call the runtime.
    dial: Option<Dial>,
    endpoint: OnceLock<Result<Endpoint>>,
    short_calls: OnceLock<Stub>,
    long_streams: Mutex<Vec<(Stub, Arc<Semaphore>)>>,
}

impl Connections {
    pub fn new(location: Location, dial: Option<Dial>) -> Self {
        Self {
            location,
            dial,
            endpoint: OnceLock::new(),
            short_calls: OnceLock::new(),
            long_streams: Mutex::default(),
        }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn is_in_process(&self) -> bool {
        self.dial.is_some()
    }

    pub fn for_short_call(&self) -> Result<Stub> {
        let endpoint = self.endpoint()?;
        Ok(self.short_calls.get_or_init(|| self.connect(endpoint)).clone())
    }

    /// The stream's place on the connection is taken until the permit is dropped.
    pub fn for_long_stream(&self) -> Result<(Stub, OwnedSemaphorePermit)> {
        let endpoint = self.endpoint()?;
        let mut connections = self.long_streams.lock().expect("no holder of the lock panics");
        loop {
            let free = connections
                .iter()
                .rev()
                .find_map(|(stub, slots)| Some((stub, slots.clone().try_acquire_owned().ok()?)));
            if let Some((stub, slot)) = free {
                return Ok((stub.clone(), slot));
            }
            connections
                .push((self.connect(endpoint), Arc::new(Semaphore::new(STREAMS_PER_CONNECTION))));
        }
    }

    /// Built on first use, because loading the system's roots is slow.
    fn endpoint(&self) -> Result<&Endpoint> {
        let build = || {
            endpoint(&self.location).map_err(|error| {
                let cause = std::error::Error::source(&error)
                    .map_or(error.to_string(), ToString::to_string);
                RuntimeError::new(
                    Code::Unavailable,
                    format!("cannot set up TLS for {}: {cause}", self.location),
                )
            })
        };
        self.endpoint.get_or_init(build).as_ref().map_err(Clone::clone)
    }

    fn connect(&self, endpoint: &Endpoint) -> Stub {
        let channel = match (self.dial.clone(), self.location.clone()) {
            (Some(dial), _) => endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
                std::future::ready(std::io::Result::Ok(TokioIo::new(dial())))
            })),
            (None, Location::Remote { .. }) => endpoint.connect_lazy(),
            (None, Location::Embedded { home, program }) => {
                endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
                    let (home, program) = (home.clone(), program.clone());
                    async move { launch::connect(&home, &program).await.map(TokioIo::new) }
                }))
            }
        };
        Stub::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

fn endpoint(location: &Location) -> std::result::Result<Endpoint, tonic::transport::Error> {
    let Location::Remote { target, transport } = location else {
        return Ok(Endpoint::from_static("http://embedded"));
    };
    let tls = match transport {
        Transport::Plaintext => None,
        Transport::SystemRoots => Some(ClientTlsConfig::new().with_native_roots()),
        Transport::PrivateCa(pem) => {
            Some(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)))
        }
    };
    let scheme = if tls.is_some() { "https" } else { "http" };
    // Pings notice a dead network under a stream that is quiet for minutes.
    let endpoint = Endpoint::from_shared(format!("{scheme}://{target}"))?
        .connect_timeout(Duration::from_secs(4))
        .http2_keep_alive_interval(Duration::from_secs(30));
    match tls {
        Some(tls) => endpoint.tls_config(tls.domain_name(target.host().trim_matches(['[', ']']))),
        None => Ok(endpoint),
    }
}
