//! The TLS certificate, which is taken anew when its files change. Open connections keep theirs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::TlsAcceptor;
use webpki::EndEntityCert;

use crate::embedded::HostError;
use crate::os;
use crate::wire::json;

pub struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    current: Mutex<Current>,
}

struct Current {
    stamps: Stamps,
    acceptor: TlsAcceptor,
    leaf: CertificateDer<'static>,
}

type Stamps = [Option<(SystemTime, u64)>; 2];

fn stamps(files: [&PathBuf; 2]) -> Stamps {
    files.map(|path| path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok())
}

impl Certificate {
    pub fn load(chain: PathBuf, key: PathBuf) -> Result<Self, HostError> {
        let current = Current::read(&chain, &key)?;
        if current.has_expired() {
            tracing::warn!("warning: the certificate in {} has expired", chain.display());
        }
        Ok(Self { current: current.into(), chain, key })
    }

    /// A pair that does not fit, as between the writing of its two files, leaves the old one in use.
    pub fn renew(&self, name: &str) {
        let now = stamps([&self.chain, &self.key]);
        if std::mem::replace(&mut self.current().stamps, now) == now {
            return;
        }
        let usable = |new: Current| match new {
            new if new.has_expired() => Err("the new one has expired".to_owned()),
            new if self.is_for(name) && !new.is_for(name) => {
                Err(format!("the new one is not for {name}"))
            }
            new => Ok(new),
        };
        match Current::read(&self.chain, &self.key).map_err(|why| why.to_string()).and_then(usable)
        {
            Ok(new) => {
                *self.current() = new;
                tracing::info!(event = "certificate_reloaded", "reloaded the certificate");
            }
            Err(why) => tracing::warn!("the old certificate stays in use: {why}"),
        }
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.current().acceptor.clone()
    }

    pub fn name(&self) -> Option<String> {
        let current = self.current();
        let leaf = EndEntityCert::try_from(&current.leaf).ok()?;
        leaf.valid_dns_names().find(|name| !name.contains('*')).map(str::to_owned)
    }

    pub fn is_for(&self, name: &str) -> bool {
        self.current().is_for(name)
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Current {
    fn is_for(&self, name: &str) -> bool {
        let both = EndEntityCert::try_from(&self.leaf).ok().zip(ServerName::try_from(name).ok());
        both.is_some_and(|(leaf, name)| leaf.verify_is_valid_for_subject_name(&name).is_ok())
    }

    /// Its dates are checked before its issuer is looked for.
    fn has_expired(&self) -> bool {
        let (now, usage) = (UnixTime::now(), webpki::KeyUsage::server_auth());
        let checked = EndEntityCert::try_from(&self.leaf).and_then(|leaf| {
            leaf.verify_for_usage(&[], &[], &[], now, usage, None, None).map(drop)
        });
        matches!(checked, Err(webpki::Error::CertExpired { .. }))
    }

    fn read(chain: &PathBuf, key: &PathBuf) -> Result<Self, HostError> {
        let stamps = stamps([chain, key]);
        let text = |path: &PathBuf| {
            json::read_text(path).map(|(text, _)| text).map_err(|why| HostError::at(path, why))
        };
        let (chain_text, key_text) = (text(chain)?, text(key)?);
        let build = || -> Result<Self, Box<dyn std::error::Error>> {
            let certificates = CertificateDer::pem_slice_iter(chain_text.as_bytes())
                .collect::<Result<Vec<_>, _>>()?;
            let leaf = certificates.first().ok_or("there is no certificate in the first")?.clone();
            let key = PrivateKeyDer::from_pem_slice(key_text.as_bytes())
                .map_err(|_| "there is no unencrypted key in the second")?;
            let mut config = ServerConfig::builder_with_provider(os::tls_provider().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(certificates, key)?;
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
            Ok(Self { stamps, acceptor: Arc::new(config).into(), leaf })
        };
        build().map_err(|cause| HostError::NoIdentity {
            certificate: chain.clone(),
            key: key.clone(),
            cause: cause.to_string(),
        })
    }
}
