//! The routes by which an auditor fetches a period's logs.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::routing::get;
use http::StatusCode;
use http::request::Parts;
use serde::Deserialize;
use tokio_util::io::ReaderStream;

use crate::embedded::Host;
use crate::embedded::stored::{Ending, Stored};
use crate::embedded::team::TokenFile;
use crate::embedded::team::access_log::{self, Happening};
use crate::evidence::audit::prune::Earlier;
use crate::evidence::audit::reader::{files_in, logs_in};
use crate::evidence::export::{ACCESS, LOGS, Listed, Manifest, is_plain_name};
use crate::inbox::Refusal;
use crate::macp::launch::RuntimeFolder;
use crate::os::clock;
use crate::serve::auditors::require_auditor;

pub struct Archive {
    pub folder: RuntimeFolder,
    pub logs: PathBuf,
    pub host: Arc<Host>,
    pub tokens: Arc<TokenFile>,
}

#[derive(Deserialize)]
struct Period {
    since: i64,
    until: i64,
}

pub fn routes(archive: Archive) -> Router {
    Router::new()
        .route("/records", get(list))
        .route("/records/{folder}/{name}", get(file))
        .with_state(archive.into())
}

/// Each file of the access log, with the time that it covers.
pub fn access_logs(data: &RuntimeFolder) -> Vec<(PathBuf, Range<i64>)> {
    let files = files_in(&data.0.join(access_log::FOLDER), "jsonl").unwrap_or_default();
    let with_day = |path: PathBuf| {
        let start = clock::parse(path.file_stem()?.to_str()?)?;
        Some((path, start..start + clock::DAY_MS))
    };
    files.into_iter().filter_map(with_day).collect()
}

impl Archive {
    /// Sessions come first, so that every record which their receipts pin is in the logs by then.
    fn manifest(&self, period: Range<i64>) -> io::Result<Manifest> {
        let sessions =
            Stored::open(&self.folder)?.map(|it| it.ended_within(period.clone())).transpose()?;
        let folder = Some(self.logs.as_path()).filter(|folder| folder.is_dir());
        let mut manifest = Manifest::new(
            period.clone(),
            folder.map(Earlier::noted_in).transpose()?.unwrap_or_default(),
        );
        for session in sessions.into_iter().flatten() {
            match session.ending {
                Ending::Committed => manifest.receipts.insert(session.id),
                Ending::Cancelled => manifest.uncommitted.insert(session.id),
                Ending::Expired => false,
            };
        }
        manifest.add_logs(
            &folder.map(logs_in).transpose().map_err(io::Error::other)?.unwrap_or_default(),
        )?;
        for (path, day) in access_logs(&self.folder) {
            if day.start < period.end && period.start < day.end {
                manifest.files.push(Listed::of(ACCESS, &path, u64::MAX)?);
            }
        }
        Ok(manifest)
    }

    async fn signed_manifest(self: Arc<Self>, period: Range<i64>) -> io::Result<Vec<u8>> {
        let host = self.host.clone();
        let mut manifest = tokio::task::spawn_blocking(move || self.manifest(period)).await??;
        for id in std::mem::take(&mut manifest.uncommitted) {
            match host.has_receipt(&id).await? {
                true => manifest.receipts.insert(id),
                false => manifest.uncommitted.insert(id),
            };
        }
        host.sign(serde_json::to_value(manifest)?)
    }
}

fn unreadable(cause: io::Error) -> Refusal {
    let status = if cause.kind() == io::ErrorKind::NotFound {
        StatusCode::NOT_FOUND
    } else {
        StatusCode::INTERNAL_SERVER_ERROR
    };
    Refusal(status, format!("the gateway cannot read its records: {cause}"))
}

async fn list(
    State(archive): State<Arc<Archive>>,
    period: Result<Query<Period>, QueryRejection>,
    request: Parts,
) -> Result<Vec<u8>, Refusal> {
    let name = require_auditor(&archive.tokens, &request)?;
    let Query(Period { since, until }) = period?;
    let until = until.min(clock::wall_ms() + 1);
    let exported = Happening::Exported { since_unix_ms: since, until_unix_ms: until };
    archive.tokens.log.by_request(&name, exported, request.extensions.get().copied());
    archive.signed_manifest(since..until).await.map_err(unreadable)
}

async fn file(
    State(archive): State<Arc<Archive>>,
    Path((folder, name)): Path<(String, String)>,
    request: Parts,
) -> Result<Body, Refusal> {
    require_auditor(&archive.tokens, &request)?;
    let folder = match folder.as_str() {
        _ if !is_plain_name(&name) || !name.ends_with(".jsonl") => None,
        LOGS => Some(archive.logs.clone()),
        ACCESS => Some(archive.folder.0.join(access_log::FOLDER)),
        _ => None,
    };
    let path = folder.ok_or_else(|| unreadable(io::ErrorKind::NotFound.into()))?.join(name);
    let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
    Ok(Body::from_stream(ReaderStream::with_capacity(file, 256 << 10)))
}
