//! A policy's `approvers` and `groups`.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::fault::Flaw;
use crate::model::keys::{Key, Keyring};
use crate::text;
use crate::wire::contract::policy::ApproverV2;

const MAX_KEYS: usize = 16;

#[derive(Default)]
pub struct People {
    pub keys: Keyring,
    groups: BTreeMap<String, Vec<String>>,
    /// Each approver and group, by its name in lower case.
    spellings: HashMap<String, String>,
}

/// A mistyped name would silently match nothing, or wait for nobody.
pub fn check_name(place: &str, name: &str) -> Result<(), Flaw> {
    match name {
        "" => Err(Flaw::at(place, "has an empty name")),
        _ if name.trim() == text::visible(name) => Ok(()),
        _ => Err(Flaw::at(place, format!("{name:?} has a stray space or a hidden character"))),
    }
}

impl People {
    pub fn new(
        approvers: BTreeMap<String, ApproverV2>,
        groups: BTreeMap<String, Vec<String>>,
    ) -> Result<Self, Flaw> {
        let names = approvers.keys().chain(groups.keys());
        let spellings = names.map(|name| (name.to_lowercase(), name.clone())).collect();
        let people = Self { keys: keyring(approvers)?, groups, spellings };
        for (group, members) in &people.groups {
            check_name("groups", group)?;
            let place = format!("groups.{group}");
            if people.keys.of(group).is_some() {
                return Err(Flaw::at(place, "is also the name of an approver"));
            }
            if members.is_empty() {
                return Err(Flaw::at(place, "must have at least one member"));
            }
            for (index, member) in members.iter().enumerate() {
                let place = format!("{place}[{index}]");
                people.check_spelling(&place, member)?;
                if people.groups.contains_key(member) {
                    let why = format!("{member:?} is a group, and a group holds only people");
                    return Err(Flaw::at(place, why));
                }
            }
        }
        Ok(people)
    }

    /// With each group's members in its place. Someone who is in two groups has one vote.
    pub fn expand(&self, participants: Vec<String>) -> Result<Vec<String>, Flaw> {
        let mut given = HashSet::new();
        for name in &participants {
            self.check_spelling("participants", name)?;
            if !given.insert(name) {
                return Err(Flaw::at("participants", format!("{name:?} is listed twice")));
            }
        }
        let members = |name| self.groups.get(name).map_or(std::slice::from_ref(name), |it| it);
        let mut listed = HashSet::new();
        Ok(participants.iter().flat_map(members).filter(|it| listed.insert(*it)).cloned().collect())
    }

    /// `Alice` for `alice` would be another person, who need not sign.
    fn check_spelling(&self, place: &str, name: &str) -> Result<(), Flaw> {
        check_name(place, name)?;
        let is_known = self.keys.of(name).is_some() || self.groups.contains_key(name);
        match self.spellings.get(&name.to_lowercase()).filter(|_| !is_known) {
            Some(known) => {
                Err(Flaw::at(place, format!("{name:?} differs from {known:?} only in letter case")))
            }
            None => Ok(()),
        }
    }
}

fn keyring(approvers: BTreeMap<String, ApproverV2>) -> Result<Keyring, Flaw> {
    let mut owners = HashMap::new();
    let with_keys = |(name, ApproverV2 { keys: lines }): (String, ApproverV2)| {
        check_name("approvers", &name)?;
        let place = format!("approvers.{name}.keys");
        if lines.len() > MAX_KEYS {
            return Err(Flaw::at(place, format!("has more than {MAX_KEYS} keys")));
        }
        let read = |(index, line): (usize, &String)| {
            let at = |why: String| Flaw::at(format!("{place}[{index}]"), why);
            let key = line.parse::<Key>().map_err(|why| at(why.to_string()))?;
            match owners.entry(key.fingerprint()).or_insert_with(|| name.clone()) {
                owner if *owner == name => Ok(key),
                owner => Err(at(format!(
                    "is also {owner}'s, and one key cannot stand for two approvers"
                ))),
            }
        };
        let keys = lines.iter().enumerate().map(read).collect::<Result<_, _>>()?;
        Ok((name, keys))
    };
    approvers.into_iter().map(with_keys).collect()
}
