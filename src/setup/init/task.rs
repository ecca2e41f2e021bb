//! What every form of `init` is given.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::draft::Draft;
use super::error::InitError;
use crate::macp::Settings;
use crate::setup::doctor::Examination;
use crate::text;

pub struct Task<'a> {
    /// `None` is every file of this user's and this project's.
    pub host_config: Option<PathBuf>,
    /// Empty picks all.
    pub picked: Vec<String>,
    pub policy: Option<PathBuf>,
    /// `None` is whoever approves in the policy, or else the person who is logged in.
    pub approver: Option<String>,
    /// How long a server has to list its tools.
    pub patience: Duration,
    pub settings: &'a Settings,
    pub dialogue: &'a dyn Dialogue,
}

/// The person at the terminal. Whatever they are given may hold anyone's text.
pub trait Dialogue {
    fn tell(&self, line: &str);
    /// For pasting into a file.
    fn show(&self, document: &str);
    /// `None` if nobody answers.
    fn ask(&self, question: &str) -> Option<bool>;
}

impl Task<'_> {
    pub(super) fn tell(&self, line: impl AsRef<str>) {
        self.dialogue.tell(line.as_ref());
    }

    pub(super) fn open_draft(&self, path: &Path) -> Result<Draft, InitError> {
        Draft::open(path, self.approver.clone(), &self.settings.agent_id)
    }

    pub(super) fn tell_how_to_decide(&self, draft: &Draft) {
        let first = &draft.approvers()[0];
        let member = draft.existing.as_ref().and_then(|it| it.groups.get(first)?.first());
        self.tell(format!(
            "Then decide calls with: macp-mcp inbox --as {0}   or   macp-mcp approvals watch --as {0}",
            text::shell_word(member.unwrap_or(first))
        ));
    }

    /// `upstream` is the command of a server whose policy gives none.
    pub(super) async fn warn_of_weaknesses(&self, draft: &Draft, upstream: Vec<String>) {
        let examination = Examination {
            policy: Some(draft.path.clone()),
            server: None,
            upstream: upstream.into_iter().map(Into::into).collect(),
            discover: None,
            host_config: None,
        };
        let Ok(report) = examination.run(self.settings).await else { return };
        for exposure in report.exposures() {
            tracing::warn!("warning: {exposure}; move it out of that server's reach");
        }
        report.unsigned_rules().for_each(|rule| tracing::warn!("warning: {rule}"));
    }
}
