//! Telling the client that a list has changed, and its subscriptions to such news.

use serde_json::json;

use super::gather::{Gather, LISTEN, Manner};
use super::list::List;
use super::merge::absorb;
use super::questions::Purpose;
use super::share::fits_tree;
use super::{Catalog, SUBSCRIPTION_ID};
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::jsonrpc::{self, Id};

const MAX_EARLY_NEWS: usize = 1000;
const MAX_RELAYED_SUBSCRIPTIONS: usize = 64;
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

impl Catalog {
    /// A subscriber asked for such news, so it hears of a change that is only possible.
    pub(super) fn announce(&mut self, list: List, is_certain: bool) {
        let Some((list, method)) = list.change_notification() else { return };
        let notification = jsonrpc::notification(method, "{}");
        let is_greeted = self.greeting.is_some() && !self.is_gathering("initialize");
        if is_greeted && is_certain && self.has_server() {
            self.mail().to_client.push(notification.clone());
        }
        let filter = format!("{}ListChanged", list.result_key());
        let agrees = |line: &String| {
            json::get_in(line, &["params", "notifications", &filter]) == Some("true")
        };
        let subscriptions = self.gathers.values().filter(|gather| match &gather.manner {
            Manner::Subscription { acknowledgements, early: None } => {
                acknowledgements.iter().flatten().any(agrees)
            }
            _ => false,
        });
        let relayed = self.relayed_subscriptions.iter().filter(|_| list == List::Tools);
        let lines: Vec<_> = subscriptions
            .map(|gather| &gather.reply_to)
            .chain(relayed)
            .map(|id| json::set_in(&notification, SUBSCRIPTION_ID, id.as_json()))
            .collect();
        self.mail().to_client.extend(lines);
    }

    /// A notification on the catalog's `subscription` with one server. That may have ended.
    pub(super) fn on_subscription_news(
        &mut self,
        server: ServerId,
        subscription: &Id,
        method: &str,
        line: &str,
    ) {
        let question = self.asked.get(subscription).filter(|question| question.server == server);
        let Some(Purpose::Gather(number)) = question.map(|question| question.purpose) else {
            return;
        };
        let Some(Gather {
            reply_to, manner: Manner::Subscription { acknowledgements, early }, ..
        }) = self.gathers.get_mut(&number)
        else {
            return;
        };
        let line = json::set_in(line, SUBSCRIPTION_ID, reply_to.as_json());
        match early {
            _ if method == ACKNOWLEDGED => acknowledgements[server.0] = Some(line),
            Some((_, news)) if news.len() < MAX_EARLY_NEWS => news.push(line),
            _ => self.mail().to_client.push(line),
        }
        self.acknowledge_subscriptions();
    }

    /// Each that every server has acknowledged, or that can wait no longer.
    pub(super) fn acknowledge_subscriptions(&mut self) {
        let mut lines = Vec::new();
        for Gather { shares, manner, reply_to, request, .. } in self.gathers.values_mut() {
            let Manner::Subscription { acknowledgements, early } = manner else { continue };
            let mut parts = shares.iter().zip(&*acknowledgements);
            let is_whole = parts.all(|(share, given)| !share.is_awaited() || given.is_some());
            let Some((_, news)) = early.take_if(|(due, _)| is_whole || *due <= self.now) else {
                continue;
            };
            // With every server late, the gate itself has the news of their coming.
            if !is_whole && acknowledgements.iter().all(Option::is_none) {
                acknowledgements[0] = Some(own_acknowledgement(reply_to, request));
            }
            lines.extend(union(acknowledgements).into_iter().chain(news));
        }
        if !lines.is_empty() {
            self.mail().to_client.extend(lines);
        }
    }

    pub(super) fn subscribe_again(&mut self, server: ServerId) {
        let open = self.gathers.iter().filter(|(_, gather)| gather.method == LISTEN);
        for number in open.map(|(number, _)| *number).collect::<Vec<_>>() {
            self.join(number, server);
        }
    }

    pub(super) fn note_relayed_subscription(&mut self, method: &str, line: &str) {
        let at = |path| json::get_in(line, path);
        if method == ACKNOWLEDGED
            && at(&["params", "notifications", "toolsListChanged"]) == Some("true")
        {
            let ids = &mut self.relayed_subscriptions;
            ids.extend(at(SUBSCRIPTION_ID).and_then(Id::parse).filter(|id| !ids.contains(id)));
            ids.drain(..ids.len().saturating_sub(MAX_RELAYED_SUBSCRIPTIONS));
        }
    }
}

const FILTER: &[&str] = &["params", "notifications"];

fn own_acknowledgement(subscription: &Id, request: &str) -> String {
    let line = jsonrpc::notification(ACKNOWLEDGED, "{}");
    let line = json::set_in(&line, FILTER, json::get_in(request, FILTER).unwrap_or("{}"));
    json::set_in(&line, SUBSCRIPTION_ID, subscription.as_json())
}

/// One acknowledgement, for all that any server has agreed to send.
fn union(acknowledgements: &[Option<String>]) -> Option<String> {
    let mut lines = acknowledgements.iter().flatten();
    let mut agreed = json!({});
    let filters = lines.clone().filter_map(|line| json::get_in(line, FILTER));
    for filter in filters.filter(|text| fits_tree(text)) {
        absorb(&mut agreed, json::parse(filter).unwrap_or_default());
    }
    Some(json::set_in(lines.next()?, FILTER, &agreed.to_string()))
}
