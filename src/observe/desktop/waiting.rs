//! The calls that wait, and the words for them. Arguments never come here.

use std::sync::Arc;

use hashlink::LinkedHashMap;

use crate::model::call::Call;
use crate::model::tally::Approval;
use crate::text;

const CALLS_NAMED: usize = 3;
const MAX_NAME_CHARS: usize = 60;

#[derive(Default)]
pub struct Waiting {
    /// By session, oldest first.
    calls: LinkedHashMap<String, Held>,
    /// How many calls have ever been added.
    arrivals: u64,
    last_expiry: i64,
}

struct Held {
    name: String,
    approval: Arc<Approval>,
    /// What `arrivals` became with this call.
    arrival: u64,
}

pub struct Announcement {
    pub title: String,
    pub body: String,
    /// Grows with each call that is held.
    pub newest: u64,
    pub expires_at: i64,
}

impl Waiting {
    pub fn add(
        &mut self,
        session_id: &str,
        call: &Call,
        approval: &Arc<Approval>,
        expires_at: i64,
    ) {
        let [server, tool] = [call.server(), call.tool()].map(|n| text::shorten(n, MAX_NAME_CHARS));
        self.arrivals += 1;
        self.last_expiry = if self.calls.is_empty() { 0 } else { self.last_expiry }.max(expires_at);
        let (name, approval) = (format!("{server}/{tool}"), approval.clone());
        self.calls.insert(session_id.to_owned(), Held { name, approval, arrival: self.arrivals });
    }

    /// Whether that changed anything.
    pub fn remove(&mut self, session_id: &str) -> bool {
        self.calls.remove(session_id).is_some()
    }

    /// Whether that changed anything.
    pub fn clear(&mut self) -> bool {
        !std::mem::take(&mut self.calls).is_empty()
    }

    /// The session of the call that is named first, and who decides it.
    pub fn oldest(&self) -> Option<(String, Arc<Approval>)> {
        self.calls.front().map(|(id, held)| (id.clone(), held.approval.clone()))
    }

    pub fn announcement(&self) -> Option<Announcement> {
        let (_, newest) = self.calls.back()?;
        let (title, body) = match self.calls.len() {
            1 => {
                let approvers = newest.approval.approvers.join(", ");
                let approvers = inert(&text::shorten(&approvers, MAX_NAME_CHARS));
                (
                    format!("Approval needed: {}", inert(&newest.name)),
                    format!("Waits for {approvers}"),
                )
            }
            count => {
                let named = self.calls.values().take(CALLS_NAMED).map(|held| inert(&held.name));
                let rest =
                    (count > CALLS_NAMED).then(|| format!("and {} more", count - CALLS_NAMED));
                let lines: Vec<_> = named.chain(rest).collect();
                (format!("Approval needed: {count} calls"), lines.join("\n"))
            }
        };
        Some(Announcement { title, body, newest: newest.arrival, expires_at: self.last_expiry })
    }
}

/// Some daemons read markup, entities, escapes or addresses, and others do not. Marks read the
/// same on all, which `&lt;` would not.
pub fn inert(untrusted: &str) -> String {
    let mark = |text: String, c: char| text.replace(c, &text::mark(c));
    let visible = text::visible(untrusted).replace("://", "⟨U+003A⟩//");
    ['<', '>', '&', '\\'].into_iter().fold(visible, mark)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_become_markup_a_link_or_a_line() {
        assert_eq!(
            inert("<b>&amp;\\n\n\u{202e}https://a.b"),
            "⟨U+003C⟩b⟨U+003E⟩⟨U+0026⟩amp;⟨U+005C⟩n⟨U+000A⟩⟨U+202E⟩https⟨U+003A⟩//a.b"
        );
    }
}
