//! From a policy file to a [`Policy`]. The generated types give the shape; the bounds are here.

use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::approvers::{People, check_name};
use super::load_server::server;
use super::pins::{self, Pins};
use super::runtime::runtime_name;
use super::{
    Condition, Effect, Flaw, Glob, Policy, PolicyFault, Rule, RuleText, Server, UNKNOWN_LABEL,
    Version,
};
use crate::model::keys::Keyring;
use crate::model::tally::{Approval, Mode, OwnerTerms};
use crate::wire::contract::policy::*;
use crate::wire::json;

const MAX_TTL_MS: u64 = 86_400_000;
pub const DEFAULT_HOLD_MS: u64 = 50_000;

impl Policy {
    pub fn load(path: &Path, gate_id: &str) -> Result<Self, PolicyFault> {
        let mut policy = Self::load_unpinned(path, gate_id)?;
        if let Some(lock) = &policy.lock {
            if !lock.exists() {
                return Err(PolicyFault::in_file(lock, pins::LOST));
            }
            let (mut lock, digest) = pins::read_lock(lock)?;
            policy.edition += &digest;
            for server in &mut policy.servers {
                let offer = lock.servers.remove(&server.key).and_then(|locked| locked.offer);
                server.pins = offer.map(|offer| Pins::new(offer).into());
            }
        }
        Ok(policy)
    }

    pub fn load_unpinned(path: &Path, gate_id: &str) -> Result<Self, PolicyFault> {
        let (text, bytes) = json::read_text(path).map_err(|why| PolicyFault::in_file(path, why))?;
        let document =
            json::parse_file(&text).map_err(|why| PolicyFault::at(path, &text, why.offset, why))?;
        let file = std::path::absolute(path).map_err(|why| PolicyFault::in_file(path, why))?;
        Self::from_json(&document, json::sha256(bytes), file.parent().unwrap_or(&file), gate_id)
            .map_err(|flaw| PolicyFault::of_flaw(path, &text, flaw))
    }

    pub fn from_json(
        document: &Value,
        digest: String,
        folder: &Path,
        gate_id: &str,
    ) -> Result<Self, Flaw> {
        if !document.is_object() {
            return Err(Flaw::at("", "a policy is a JSON object"));
        }
        match document.get("version") {
            Some(version) if version == 1 => version_1(shape(document)?, digest, gate_id),
            Some(version) if version == 2 => version_2(shape(document)?, digest, folder, gate_id),
            Some(version) => Err(Flaw::at("version", format!("must be 1 or 2, not {version}"))),
            None => Err(Flaw::at("", "missing field `version`, which is 1 or 2")),
        }
    }
}

impl Server {
    /// From its keys, as a policy would have them.
    pub fn from_json(key: &str, fields: &Value) -> Result<Self, Flaw> {
        server(key, shape(fields)?, true, Path::new(""))
    }
}

fn shape<T: DeserializeOwned>(document: &Value) -> Result<T, Flaw> {
    refuse_loose_shapes(document, "")?;
    serde_path_to_error::deserialize(document).map_err(|error| {
        let in_plain_words = [
            ("shorter than 1 characters", "must not be empty"),
            ("a nonzero u64", "a whole number of at least 1"),
            ("u64", "a whole number"),
            ("a sequence", "a list"),
            ("struct RuleV1", "an object"),
            ("struct RuleV2", "an object"),
            ("struct ServerV2", "an object"),
            ("struct OauthV2", "an object"),
            ("struct ApproverV2", "an object with \"keys\""),
            ("variant", "value"),
        ];
        let why = in_plain_words
            .iter()
            .fold(error.inner().to_string(), |text, (from, to)| text.replace(from, to));
        let is_root = error.path().iter().next().is_none();
        Flaw::at(if is_root { String::new() } else { error.path().to_string() }, why)
    })
}

/// serde would take `null` for a missing key, and a list for an object.
fn refuse_loose_shapes(value: &Value, place: &str) -> Result<(), Flaw> {
    let is_oauth = |place: &str| place.starts_with("servers.") && place.ends_with(".oauth");
    let inner = |child: &Value, child_place: String| match child {
        // serde would quote the text, which may be a private key.
        Value::String(_) if child_place.starts_with("approvers") && !child_place.ends_with(']') => {
            Err(Flaw::at(child_place, r#"must be as in "approvers": {"NAME": {"keys": ["LINE"]}}"#))
        }
        Value::Array(_) if place == "approvers" => {
            Err(Flaw::at(child_place, "must be an object with \"keys\""))
        }
        Value::Array(_) if place == "rules" || place == "servers" || is_oauth(&child_place) => {
            Err(Flaw::at(child_place, "must be an object"))
        }
        _ => refuse_loose_shapes(child, &child_place),
    };
    let dot = if place.is_empty() { "" } else { "." };
    match value {
        Value::Null => Err(Flaw::at(place, "must not be null; give a value or leave the key out")),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| inner(item, format!("{place}[{index}]"))),
        Value::Object(members) => {
            members.iter().try_for_each(|(key, member)| inner(member, format!("{place}{dot}{key}")))
        }
        _ => Ok(()),
    }
}

/// The fields that both versions give a rule that needs approval.
struct ApprovalFields {
    mode: Mode,
    participants: Vec<String>,
    threshold: Option<NonZeroU64>,
    ttl_ms: Option<NonZeroU64>,
    permit_ms: Option<NonZeroU64>,
    policy_version: Option<String>,
    description: Option<String>,
    veto: bool,
    owner: Option<RuleV2Owner>,
}

impl ApprovalFields {
    fn into_effect(self, gate_id: &str, keys: &Keyring) -> Result<Effect, Flaw> {
        if self.participants.iter().any(|name| name == gate_id) {
            return Err(Flaw::at(
                "participants",
                format!(
                    "{gate_id:?} is the gate's own identity (MACP_AGENT_ID), which cannot approve"
                ),
            ));
        }
        let threshold = self.threshold.map(|count| count.get().try_into().unwrap_or(usize::MAX));
        let is_asked = self.owner == Some(RuleV2Owner::Ask);
        // The owner counts towards the bounds, and has no name until a call comes.
        let with_owner = self.participants.iter().cloned().chain(is_asked.then(String::new));
        let base = Approval::new(self.mode, with_owner.collect(), threshold)
            .map_err(|error| Flaw::at(error.field, error.why))?;
        let ttl_ms = self.ttl_ms.map_or(base.ttl_ms, NonZeroU64::get);
        let permit_ms = self.permit_ms.map(NonZeroU64::get);
        for (field, ms) in [("ttl_ms", ttl_ms), ("permit_ms", permit_ms.unwrap_or_default())] {
            if ms > MAX_TTL_MS {
                let why = format!("{ms} is over the runtime's limit of {MAX_TTL_MS} (24 hours)");
                return Err(Flaw::at(field, why));
            }
        }
        Ok(Effect::Approve(Arc::new(Approval {
            ttl_ms,
            permit_ms,
            keys: keys.among(&base.approvers),
            approvers: self.participants,
            owner: self.owner.map(|_| OwnerTerms { is_asked, threshold }),
            veto: self.veto,
            description: self.description,
            policy_version: self.policy_version.unwrap_or_else(|| base.policy_version.clone()),
            ..base
        })))
    }
}

fn each_rule<R: Serialize>(
    rules: Vec<R>,
    convert: impl Fn(R) -> Result<Rule, Flaw>,
) -> Result<Vec<Rule>, Flaw> {
    let at = |(index, rule)| {
        let mut text = serde_json::json!(&rule);
        let rule = convert(rule).map_err(|flaw| flaw.under(format!("rules[{index}]")))?;
        // So a reload that changes a group or a key changes each rule that leans on it.
        if let Effect::Approve(approval) = &rule.effect {
            text["participants"] = approval.approvers.clone().into();
            if !approval.keys.is_empty() {
                text["keys"] = json::sha256(serde_json::json!(approval.keys).to_string()).into();
            }
        }
        Ok(Rule { text: RuleText(json::canonical(&text).into()), ..rule })
    };
    rules.into_iter().enumerate().map(at).collect()
}

fn version_1(file: PolicyV1, digest: String, gate_id: &str) -> Result<Policy, Flaw> {
    let rules = each_rule(file.rules, |rule| {
        let description = rule.description.map(String::from);
        let approval = ApprovalFields {
            mode: match rule.mode {
                RuleV1Mode::MacpModeQuorumV1 => Mode::Quorum,
                RuleV1Mode::MacpModeDecisionV1 => Mode::Decision,
            },
            participants: rule.participants.into_iter().map(String::from).collect(),
            threshold: rule.threshold,
            ttl_ms: rule.ttl_ms,
            permit_ms: None,
            policy_version: rule.policy_version.map(String::from),
            description: description.clone(),
            veto: false,
            owner: None,
        };
        Ok(Rule {
            server: None,
            tool: Glob::new(&rule.tool),
            when: None,
            effect: approval.into_effect(gate_id, &Keyring::default())?,
            label: Some(UNKNOWN_LABEL.into()),
            description,
            text: RuleText::default(),
        })
    })?;
    Ok(Policy {
        version: Version::V1,
        edition: digest.clone(),
        digest,
        lock: None,
        runtime: None,
        keys: Keyring::default(),
        groups: Default::default(),
        servers: vec![Server { key: file.server.into(), ..Server::default() }],
        rules,
        allows_by_default: true,
        hold_ms: None,
        keep_on_cancel: false,
        notify_desktop: false,
        mask: Vec::new(),
    })
}

fn version_2(file: PolicyV2, digest: String, folder: &Path, gate_id: &str) -> Result<Policy, Flaw> {
    if file.servers.is_empty() || file.servers.contains_key("") {
        return Err(Flaw::at(
            "servers",
            "must have at least one server, each under a non-empty key",
        ));
    }
    let alone = file.servers.values().filter(|spec| spec.wrapped != Some(true)).count() == 1;
    let servers = file.servers.into_iter().map(|(key, spec)| {
        server(&key, spec, alone, folder).map_err(|flaw| flaw.under(format!("servers.{key}")))
    });
    let servers = servers.collect::<Result<Vec<_>, _>>()?;
    let mask = file.mask.iter().enumerate().map(|(index, pointer)| {
        let path = pointer.strip_prefix('/').ok_or_else(|| {
            let why = "must be a JSON Pointer into the arguments, such as \"/card/number\"";
            Flaw::at(format!("mask[{index}]"), why)
        })?;
        Ok(path.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")).collect())
    });
    let people = People::new(file.approvers, file.groups)?;
    Ok(Policy {
        version: Version::V2,
        edition: digest.clone(),
        digest,
        lock: file.pins.map(|name| folder.join(&*name)),
        runtime: file.runtime.as_deref().map(runtime_name).transpose()?,
        rules: each_rule(file.rules, |rule| rule_2(rule, &people, &servers, gate_id))?,
        keys: people.keys,
        groups: people.groups,
        servers,
        allows_by_default: file.default == PolicyV2Default::Allow,
        hold_ms: Some(file.hold_ms.unwrap_or(DEFAULT_HOLD_MS).min(2 * MAX_TTL_MS))
            .filter(|ms| *ms > 0),
        keep_on_cancel: file.keep_on_cancel.unwrap_or(false),
        notify_desktop: file.notify_desktop.unwrap_or(false),
        mask: mask.collect::<Result<_, Flaw>>()?,
    })
}

fn rule_2(rule: RuleV2, people: &People, servers: &[Server], gate_id: &str) -> Result<Rule, Flaw> {
    check_name("tool", &rule.tool)?;
    rule.result_label.iter().try_for_each(|label| check_name("result_label", label))?;
    let description = rule.description.map(String::from);
    let approval_fields = [
        ("mode", rule.mode.is_some()),
        ("participants", rule.participants.is_some()),
        ("threshold", rule.threshold.is_some()),
        ("ttl_ms", rule.ttl_ms.is_some()),
        ("permit_ms", rule.permit_ms.is_some()),
        ("policy_version", rule.policy_version.is_some()),
        ("veto", rule.veto.is_some()),
        ("owner", rule.owner.is_some()),
    ];
    let effect = match (rule.effect, approval_fields.iter().find(|(_, given)| *given)) {
        (RuleV2Effect::Approve, _) => ApprovalFields {
            mode: match rule.mode {
                None | Some(RuleV2Mode::MacpModeQuorumV1) => Mode::Quorum,
                Some(RuleV2Mode::MacpModeDecisionV1) => Mode::Decision,
            },
            participants: people
                .expand(rule.participants.into_iter().flatten().map(String::from).collect())?,
            threshold: rule.threshold,
            ttl_ms: rule.ttl_ms,
            permit_ms: rule.permit_ms,
            policy_version: rule.policy_version.map(String::from),
            description: description.clone(),
            veto: rule.veto.unwrap_or(false),
            owner: rule.owner,
        }
        .into_effect(gate_id, &people.keys)?,
        (effect, Some((field, _))) => {
            return Err(Flaw::at(
                *field,
                format!("belongs to the effect \"approve\", and this rule's is \"{effect}\""),
            ));
        }
        (RuleV2Effect::Allow, None) => Effect::Allow,
        (RuleV2Effect::Deny, None) => Effect::Deny,
    };
    let server = rule.server.map(|glob| Glob::new(&glob));
    if let Some(glob) = server.as_ref().filter(|glob| !servers.iter().any(|s| glob.matches(&s.key)))
    {
        let keys: Vec<_> = servers.iter().map(|server| server.key.as_str()).collect();
        return Err(Flaw::at(
            "server",
            format!("{:?} matches none of {}", glob.as_str(), keys.join(", ")),
        ));
    }
    let when = rule.when.map(|source| Condition::compile(&source));
    let label = rule.result_label.as_ref().map_or(UNKNOWN_LABEL, |label| label.as_str());
    Ok(Rule {
        server,
        tool: Glob::new(&rule.tool),
        when: when.transpose().map_err(|why| Flaw::at("when", why))?,
        effect,
        label: (label != "none").then(|| label.into()),
        description,
        text: RuleText::default(),
    })
}
