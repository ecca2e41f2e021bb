//! A policy's `approvers` and `groups`.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::fault::Flaw;
use crate::model::keys::{Key, Keyring, MAX_KEYS};
use crate::text;
use crate::wire::contract::policy::ApproverV2;

#[derive(Default)]
pub struct People {
    pub keys: Keyring,
    pub groups: BTreeMap<String, Vec<String>>,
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
        let mut spellings = HashMap::new();
        let names = approvers.keys().map(|name| ("approvers", name));
        for (place, name) in names.chain(groups.keys().map(|name| ("groups", name))) {
            check_name(place, name)?;
            if let Some(other) = spellings.insert(name.to_lowercase(), name.clone()) {
                let why = format!("is also the name of {other:?}, in any letter case");
                return Err(Flaw::at(format!("{place}.{name}"), why));
            }
        }
        let people = Self { keys: keyring(approvers)?, groups, spellings };
        for (group, members) in &people.groups {
            let place = format!("groups.{group}");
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
        match self.spellings.get(&name.to_lowercase()).filter(|known| *known != name) {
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
