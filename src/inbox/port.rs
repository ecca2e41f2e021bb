//! Where the inbox listens. A browser keeps bookmarks and permissions by port, so it should stay.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use tokio::net::TcpListener;

use crate::os::env;
use crate::os::inboxes::PORT_VARIABLE;

const USUAL: u16 = 7466;
/// So that a second approver's inbox has a lasting port too.
const NEXT_TRIED: u16 = 9;

#[derive(Clone, Copy)]
pub enum Port {
    Exactly(u16),
    /// When it is taken: one of the next few, or else any.
    Preferred(u16),
}

#[derive(Debug, thiserror::Error)]
#[error("{PORT_VARIABLE} must be a number from 0 to 65535, got {0:?}")]
pub struct NotAPort(String);

impl Port {
    #[cfg(feature = "embedded")]
    pub const ANY: Self = Self::Exactly(0);

    pub fn chosen(given: Option<u16>) -> Result<Self, NotAPort> {
        match (given, env::variable(PORT_VARIABLE)) {
            (Some(port), _) => Ok(Self::Exactly(port)),
            (None, Some(text)) => text.parse().map(Self::Preferred).map_err(|_| NotAPort(text)),
            (None, None) => Ok(Self::Preferred(USUAL)),
        }
    }

    pub(super) fn number(self) -> u16 {
        let (Self::Exactly(port) | Self::Preferred(port)) = self;
        port
    }

    pub(super) async fn bind(self) -> io::Result<(TcpListener, u16)> {
        let first = bind(self.number()).await;
        let (Self::Preferred(wanted), Err(error)) = (self, &first) else { return first };
        for port in (1..=NEXT_TRIED).filter_map(|step| wanted.checked_add(step)).chain([0]) {
            if let Ok((listener, port)) = bind(port).await {
                tracing::warn!("this inbox is on port {port}, because {wanted} is taken: {error}");
                return Ok((listener, port));
            }
        }
        first
    }
}

/// A browser may take `localhost` for `::1`. `None` on a machine that has no such address.
pub(super) async fn bind_twin(port: u16) -> io::Result<Option<TcpListener>> {
    match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
        bound => Ok(bound.ok()),
    }
}

async fn bind(port: u16) -> io::Result<(TcpListener, u16)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let port = listener.local_addr()?.port();
    Ok((listener, port))
}
