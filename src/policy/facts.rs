//! One call, as rules see it.

use std::cell::OnceCell;

use super::Seen;
use crate::model::Caller;
use crate::model::call::{self, Call, CallError};
use crate::wire::json::Canonical;

pub struct Facts<'a> {
    pub server: &'a str,
    pub tool: &'a str,
    pub caller: &'a Caller,
    pub seen: &'a Seen,
    arguments: &'a str,
    /// Most calls meet no condition, approver or log, and never pay for this.
    canonical: OnceCell<Result<Canonical, CallError>>,
}

impl<'a> Facts<'a> {
    /// `arguments` is JSON text.
    pub fn new(
        server: &'a str,
        tool: &'a str,
        arguments: &'a str,
        (caller, seen): (&'a Caller, &'a Seen),
    ) -> Self {
        Self { server, tool, caller, seen, arguments, canonical: OnceCell::new() }
    }

    pub fn arguments(&self) -> Result<&Canonical, CallError> {
        let read = || call::parse_arguments(self.tool, self.arguments);
        self.canonical.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    pub fn were_arguments_read(&self) -> bool {
        self.canonical.get().is_some()
    }

    pub fn call(&self) -> Result<Call, CallError> {
        Call::from_canonical(self.server, self.tool, self.arguments()?)
    }
}
