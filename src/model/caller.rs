//! Whose call it is. An approval belongs to its caller and its call together.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// The one client of a stdio gate, which goes by the gate's own identity.
    Host(Arc<str>),
    Agent(Agent),
}

/// One who has shown a gateway a token.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Agent {
    pub id: Arc<str>,
    /// The person who answers for it.
    pub owner: Option<Arc<str>>,
}

impl Caller {
    pub fn new(name: &str) -> Self {
        Self::Host(name.into())
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Host(id) | Self::Agent(Agent { id, .. }) => id,
        }
    }

    pub fn owner(&self) -> Option<&str> {
        self.agent()?.owner.as_deref()
    }

    /// What records say of it. They name the gate already.
    pub fn agent(&self) -> Option<&Agent> {
        if let Self::Agent(agent) = self { Some(agent) } else { None }
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)?;
        self.owner.iter().try_for_each(|owner| write!(f, " (owner {owner})"))
    }
}
