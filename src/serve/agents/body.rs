//! Reading a request's body within the limits of its caller and of the gateway.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use http::StatusCode;
use tokio::time::{Instant, timeout_at};

use super::quarters::Quarters;
use super::rejection::Rejection;
use crate::transport::{Allowance, Charge};

/// Room for any cancellation, which is taken even from a caller who is over its limits.
pub const SMALL_BYTES: usize = 2048;
const FIRST_BYTES_WITHIN: Duration = Duration::from_secs(5);
/// After that, it must keep up this pace.
const BYTES_A_SECOND: f64 = 32_768.0;

/// The charges are for the memory that it takes.
pub async fn read(
    body: Body,
    limit: usize,
    quarters: &Quarters,
    all: &Allowance,
) -> Result<(Vec<u8>, Vec<Charge>), Rejection> {
    let too_large = || {
        Rejection::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the request is over the limit of {limit} bytes"),
        )
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let (mut chunks, start) = (body.into_data_stream(), Instant::now());
    let (mut bytes, mut charges) = (Vec::new(), Vec::new());
    loop {
        let due = start
            + FIRST_BYTES_WITHIN
            + Duration::from_secs_f64(bytes.len() as f64 / BYTES_A_SECOND);
        let chunk = timeout_at(due, chunks.next()).await;
        let chunk = chunk.map_err(|_| {
            Rejection::new(StatusCode::REQUEST_TIMEOUT, "the request's body came too slowly")
        })?;
        let Some(chunk) = chunk else { return Ok((bytes, charges)) };
        let chunk = chunk.map_err(|_| {
            Rejection::new(StatusCode::BAD_REQUEST, "the request's body was cut off")
        })?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        if bytes.len() + chunk.len() > SMALL_BYTES {
            quarters.spend(0, 0)?;
            let own = quarters.reading.try_charge(chunk.len());
            charges.push(Some(
                own.ok_or_else(|| Rejection::over_limit("a few", "large requests at once"))?,
            ));
            let is_full = || {
                Rejection::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the gateway has no room for another large request now",
                )
            };
            charges.push(Some(all.try_charge(chunk.len()).ok_or_else(is_full)?));
        }
        bytes.extend_from_slice(&chunk);
    }
}
