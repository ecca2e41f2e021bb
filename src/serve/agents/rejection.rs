//! A request to `/mcp` that goes no further.

use axum::response::{IntoResponse, Response};
use http::header::{ALLOW, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde_json::Value;

use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode, Id};

pub struct Rejection {
    status: StatusCode,
    code: ErrorCode,
    id: Option<Id>,
    why: String,
    data: Option<String>,
}

impl Rejection {
    pub fn new(status: StatusCode, why: impl ToString) -> Self {
        Self { status, code: ErrorCode::InvalidRequest, id: None, why: why.to_string(), data: None }
    }

    pub fn bad(code: ErrorCode, why: impl ToString) -> Self {
        let status = if code == ErrorCode::MethodNotFound {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::BAD_REQUEST
        };
        Self { code, ..Self::new(status, why) }
    }

    pub fn over_limit(limit: impl std::fmt::Display, what: &str) -> Self {
        let why = format!(
            "RESOURCE_EXHAUSTED: nothing was done, because this caller has reached its limit of {limit} {what}"
        );
        Self::new(StatusCode::TOO_MANY_REQUESTS, why)
    }

    pub fn with_data(self, data: Value) -> Self {
        Self { data: Some(data.to_string()), ..self }
    }

    pub fn of_request(self, id: Option<&Id>) -> Self {
        Self { id: id.cloned(), ..self }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let (id, error) = (
            self.id.as_ref().map_or("null", Id::as_json),
            jsonrpc::error_object(self.code, self.why),
        );
        let error = self.data.iter().fold(error, |error, it| json::set_in(&error, &["data"], it));
        let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#);
        let mut response =
            (self.status, [(CONTENT_TYPE, "application/json")], body).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "GET, POST, DELETE")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response
            .headers_mut()
            .extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
