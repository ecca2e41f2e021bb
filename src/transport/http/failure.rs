//! Why a request got no reply, and whether its server may have acted on it.

use reqwest::StatusCode;

use crate::transport::news::Fate;
use crate::transport::web;

/// What HTTP's own layer says before any handler runs. A 400 or a 403 may come from anywhere,
/// such as a firewall that has read the result.
const NOT_TAKEN: [u16; 14] = [307, 308, 401, 404, 405, 406, 407, 411, 413, 414, 415, 421, 429, 431];

#[derive(Clone, Debug)]
pub struct Failure {
    /// To follow the server's name.
    pub why: String,
    pub fate: Fate,
    pub status: Option<StatusCode>,
}

impl Failure {
    pub fn new(fate: Fate, why: impl ToString) -> Self {
        Self { why: why.to_string(), fate, status: None }
    }

    /// For a request that runs nothing.
    pub fn late() -> Self {
        Self::new(Fate::NotTaken, "did not answer in time")
    }

    pub fn of_status(status: StatusCode) -> Self {
        let note = match status.as_u16() {
            307 | 308 => ", which leads to another origin or round in a circle; correct its url",
            300..=399 => ", a redirect that would lose the message; correct its url",
            401 => "; check the credentials that its policy names",
            _ => "",
        };
        Self {
            why: format!("answered HTTP {status}{note}"),
            fate: if NOT_TAKEN.contains(&status.as_u16()) { Fate::NotTaken } else { Fate::Unknown },
            status: Some(status),
        }
    }

    /// As it is for a request that waited for the one that failed.
    pub fn before_sending(self) -> Self {
        Self { fate: if self.fate == Fate::Unknown { Fate::NotTaken } else { self.fate }, ..self }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        match error.is_connect() {
            true => Self::new(Fate::NotTaken, format!("cannot be reached ({})", web::cause(error))),
            false => Self::new(Fate::Unknown, format!("broke off ({})", web::cause(error))),
        }
    }
}
