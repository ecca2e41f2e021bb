//! Prefixes that keep merged servers' names apart, and that model APIs take.

use std::collections::HashSet;

/// Many APIs take only `[A-Za-z0-9_-]{1,64}`.
const MAX_NAME_LENGTH: usize = 64;

#[derive(Default)]
pub struct Names {
    tools: HashSet<String>,
    /// Prompts are not listed, so any two servers' may collide.
    prefixes_of_prompts: HashSet<String>,
}

impl Names {
    /// Takes a server's names, under the prefix that they need. It is empty if they need none.
    pub fn claim(&mut self, key: &str, tools: &[&str], has_prompts: bool) -> String {
        let longest = tools.iter().map(|tool| tool.len()).max().unwrap_or_default();
        let stem = key.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let ending = |number| if number == 1 { "_".to_owned() } else { format!("{number}_") };
        let fitted = (1..).map(ending).map(|ending| {
            let room = MAX_NAME_LENGTH.saturating_sub(longest + ending.len());
            format!("{}{ending}", &stem[..stem.len().min(room)])
        });
        let is_free = |prefix: &String| {
            let prompts_collide = has_prompts && self.prefixes_of_prompts.contains(prefix);
            let is_taken = |tool: &&str| self.tools.contains(&format!("{prefix}{tool}"));
            !prompts_collide && !tools.iter().any(is_taken)
        };
        let prefix =
            [String::new()].into_iter().chain(fitted).find(is_free).expect("the numbers never end");
        self.tools.extend(tools.iter().map(|tool| format!("{prefix}{tool}")));
        self.prefixes_of_prompts.extend(has_prompts.then(|| prefix.clone()));
        prefix
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn names_are_distinct_and_valid(
            servers in prop::collection::vec(
                ("(a|é. |[ab]{70})", prop::collection::hash_set("(a_)?x|y{62}", 0..3)),
                0..6,
            ),
        ) {
            let (mut names, mut given) = (Names::default(), HashSet::new());
            let valid = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();
            for (key, tools) in &servers {
                let tools: Vec<_> = tools.iter().map(String::as_str).collect();
                let prefix = names.claim(key, &tools, false);
                for name in tools.iter().map(|tool| format!("{prefix}{tool}")) {
                    prop_assert!(valid.is_match(&name) && given.insert(name.clone()), "{name}");
                }
            }
        }
    }
}
