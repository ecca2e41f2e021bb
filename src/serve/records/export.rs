//! Gathering a period's logs, receipts and keys into one folder, which verifies offline.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use futures_util::{StreamExt, stream};
use serde_json::Value;
use url::Url;

use crate::approver::{Approver, ApproverError};
use crate::evidence::audit::prune::Earlier;
use crate::evidence::export::{KEYS, LOGS, Listed, MANIFEST, Manifest, RECEIPTS, is_plain_name};
use crate::macp::{Client, Location, RuntimeError, Settings, Transport};
use crate::os::{self, clock};
use crate::text;
use crate::transport::web;
use crate::wire::json;

const RECEIPTS_AT_ONCE: usize = 16;
/// A runtime may count requests by the minute.
const RATE_LIMIT_PATIENCE_MS: i64 = 70_000;

pub enum Logs {
    /// With the folder that they are in.
    Here(PathBuf, Vec<PathBuf>),
    /// At the gateway that is also the runtime.
    AtTheGateway,
}

pub struct Exported {
    pub manifest: Manifest,
    pub receipts: usize,
    /// Why each that belongs to it could not be had.
    pub missing: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("{} is not empty: an export needs a folder of its own", .0.display())]
    NotEmpty(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    At(PathBuf, io::Error),
    #[error("the logs cannot be read: {0}")]
    Logs(io::Error),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
    #[error(
        "the logs cannot be fetched from {0}: {1}. If they are on this machine, name their folder"
    )]
    Gateway(String, String),
}

/// The list is written last, so a folder that has one is whole.
pub async fn export(
    settings: &Settings,
    logs: Logs,
    period: Range<i64>,
    out: &Path,
) -> Result<Exported, ExportError> {
    let at = |path: &Path| {
        let path = path.to_owned();
        move |error| ExportError::At(path, error)
    };
    if fs::read_dir(out).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(ExportError::NotEmpty(out.to_owned()));
    }
    let client = Client::new(settings);
    let keys = client.receipt_keys().await?;
    let (document, gateway) = match &logs {
        Logs::Here(folder, paths) => {
            (list_here(folder, paths, period).map_err(ExportError::Logs)?, None)
        }
        Logs::AtTheGateway => {
            let gateway = Gateway::of(settings)?;
            (gateway.list(period).await?, Some(gateway))
        }
    };
    let manifest: Manifest =
        serde_json::from_value(document.clone()).map_err(|why| ExportError::Logs(why.into()))?;
    [LOGS, RECEIPTS]
        .into_iter()
        .try_for_each(|it| os::create_private_folder(&out.join(it)))
        .map_err(at(out))?;
    for file in &manifest.files {
        let path = file.place_in(out).ok_or_else(|| {
            ExportError::Logs(io::Error::other(format!("{:?} is no plain name", file.name)))
        })?;
        let created = os::create_private_folder(&out.join(&file.folder))
            .and_then(|()| File::create_new(&path));
        let mut copy = created.map_err(at(&path))?;
        match (&gateway, &logs) {
            (Some(gateway), _) => gateway.fetch(file, &mut copy).await?.map_err(at(&path))?,
            (None, Logs::Here(folder, _)) => File::open(folder.join(&file.name))
                .and_then(|it| io::copy(&mut it.take(file.bytes), &mut copy))
                .map(drop)
                .map_err(at(&path))?,
            (None, Logs::AtTheGateway) => {}
        }
    }

    let (mut receipts, mut missing, logs) = (0, Vec::new(), &out.join(LOGS));
    let ids = manifest.receipts.iter().chain(&manifest.uncommitted).filter(|id| is_plain_name(id));
    let fetches = stream::iter(ids).map(async |id| {
        let patience = clock::now_ms() + RATE_LIMIT_PATIENCE_MS;
        (id, Approver::new(client.patient(0, patience)).export_receipt(id, Some(logs)).await)
    });
    let mut fetches = fetches.buffer_unordered(RECEIPTS_AT_ONCE);
    while let Some((id, fetched)) = fetches.next().await {
        match fetched {
            Ok(file) => {
                let path = out.join(RECEIPTS).join(format!("{id}.json"));
                write_json(&path, &file).map_err(at(&path))?;
                receipts += 1;
            }
            Err(ApproverError::Runtime(error)) if error.is_outage() => return Err(error.into()),
            Err(why) => missing
                .extend(manifest.receipts.contains(id).then(|| format!("session {id}: {why}"))),
        }
    }
    drop(fetches);
    // Asked again, in case the key was rotated meanwhile.
    let keys = client.receipt_keys().await.unwrap_or(keys);
    let keys = json::parse(&keys)
        .map_err(io::Error::from)
        .and_then(|keys| write_json(&out.join(KEYS), &keys));
    keys.and_then(|()| write_json(&out.join(MANIFEST), &document)).map_err(at(out))?;
    Ok(Exported { manifest, receipts, missing })
}

fn write_json(path: &Path, value: &Value) -> io::Result<()> {
    fs::write(path, format!("{}\n", text::visible_json(&format!("{value:#}"))))
}

fn list_here(folder: &Path, logs: &[PathBuf], period: Range<i64>) -> io::Result<Value> {
    let mut manifest = Manifest::new(
        period.start..period.end.min(clock::wall_ms() + 1),
        Earlier::noted_in(folder)?,
    );
    manifest.add_logs(logs)?;
    Ok(serde_json::to_value(manifest)?)
}

struct Gateway {
    origin: Url,
    http: reqwest::Client,
    token: String,
}

impl Gateway {
    fn of(settings: &Settings) -> Result<Self, ExportError> {
        let fault = |why: String| ExportError::Gateway(settings.runtime.name(), why);
        let (scheme, certificates) = match &settings.runtime {
            Location::Remote { transport: Transport::SystemRoots, .. } => ("https", None),
            Location::Remote { transport: Transport::PrivateCa(pem), .. } => {
                ("https", Some(String::from_utf8_lossy(pem)))
            }
            _ => ("http", None),
        };
        let origin = Url::parse(&format!("{scheme}://{}", settings.runtime.name()))
            .map_err(|why| fault(why.to_string()))?;
        let http =
            web::client(&origin, certificates.as_deref()).map_err(|why| fault(why.to_string()))?;
        Ok(Self { origin, http, token: settings.token.clone().unwrap_or_default() })
    }

    fn fault(&self, why: impl ToString) -> ExportError {
        ExportError::Gateway(self.origin.origin().ascii_serialization(), why.to_string())
    }

    async fn get(&self, path: &str) -> Result<reqwest::Response, ExportError> {
        let request = self.http.get(format!("{}{path}", self.origin)).bearer_auth(&self.token);
        let response = request.send().await.map_err(|it| self.fault(web::cause(it)))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, body) = (response.status(), response.text().await.unwrap_or_default());
        Err(self.fault(
            json::get_in(&body, &["error"])
                .and_then(json::string)
                .map_or(format!("HTTP {status}"), String::from),
        ))
    }

    async fn list(&self, period: Range<i64>) -> Result<Value, ExportError> {
        let response =
            self.get(&format!("records?since={}&until={}", period.start, period.end)).await?;
        json::parse(&response.text().await.map_err(|it| self.fault(web::cause(it)))?)
            .map_err(|why| self.fault(why))
    }

    /// The inner error is the copy's.
    async fn fetch(&self, file: &Listed, copy: &mut File) -> Result<io::Result<()>, ExportError> {
        let (mut response, mut left) =
            (self.get(&format!("records/{}/{}", file.folder, file.name)).await?, file.bytes);
        while left > 0 {
            let chunk = response.chunk().await.map_err(|it| self.fault(web::cause(it)))?;
            let chunk =
                chunk.ok_or_else(|| self.fault(format!("{} has been cut short", file.name)))?;
            let wanted = &chunk[..chunk.len().min(left.try_into().unwrap_or(usize::MAX))];
            if let Err(error) = copy.write_all(wanted) {
                return Ok(Err(error));
            }
            left -= wanted.len() as u64;
        }
        Ok(Ok(()))
    }
}
