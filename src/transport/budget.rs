//! Back-pressure: how much may wait to be written.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Covers bookkeeping, and a reply of the gate's that is longer than the request.
const PER_LINE: usize = 512;

/// A share of an [`Allowance`], returned when all that a line caused has been written.
pub type Charge = Option<Arc<OwnedSemaphorePermit>>;

/// The bytes of `line`, which count against its sender until the last of them is dropped.
pub fn charged_bytes(line: String, charge: Charge) -> Bytes {
    struct Charged {
        line: String,
        _charge: Charge,
    }
    impl AsRef<[u8]> for Charged {
        fn as_ref(&self) -> &[u8] {
            self.line.as_bytes()
        }
    }
    Bytes::from_owner(Charged { line, _charge: charge })
}

/// Room for lines. One that is larger than all of it takes all of it.
pub struct Allowance {
    bytes: u32,
    left: Arc<Semaphore>,
}

impl Allowance {
    pub fn new(bytes: u32) -> Self {
        Self { bytes, left: Arc::new(Semaphore::new(bytes as usize)) }
    }

    /// `None` when there is no room.
    pub fn try_charge(&self, bytes: usize) -> Charge {
        self.left.clone().try_acquire_many_owned(self.share(bytes)).ok().map(Arc::new)
    }

    fn share(&self, bytes: usize) -> u32 {
        (bytes + PER_LINE).min(self.bytes as usize) as u32
    }
}

/// How much of what one peer sent may wait to be written. While that is used up, we stop reading
/// from that peer, and only from it: so a peer that does not read cannot block the other direction.
pub struct Budget {
    large: Allowance,
    /// Apart, so that one large line does not hide a cancellation or the end of the input.
    small: Allowance,
}

impl Budget {
    pub const BYTES: u32 = 4 << 20;
    const SMALL_LINE: usize = 2048;

    pub fn new() -> Self {
        Self { large: Allowance::new(Self::BYTES), small: Allowance::new(Self::BYTES) }
    }

    pub async fn charge(&self, bytes: usize) -> Charge {
        let pool = if bytes <= Self::SMALL_LINE { &self.small } else { &self.large };
        pool.left.clone().acquire_many_owned(pool.share(bytes)).await.ok().map(Arc::new)
    }
}
