//! CEL's regular expressions, which are RE2's, matched at a counted cost.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;

use super::budget::Budget;
use super::failure::Failure;

const MAX_PROGRAM_BYTES: usize = 10 << 20;
/// For a pattern that is not in the condition's text, and is compiled for one call.
const MAX_LATE_PROGRAM_BYTES: usize = 256 << 10;
const LATE_STEPS_PER_BYTE: usize = 1000;

/// A condition's own patterns, compiled when the policy loads.
#[derive(Default)]
pub struct Patterns(HashMap<String, DFA>);

impl Patterns {
    pub fn add(&mut self, pattern: &str) -> Option<()> {
        self.0.insert(pattern.to_owned(), compile(pattern, MAX_PROGRAM_BYTES)?);
        Some(())
    }
}

/// For one evaluation, so that its cost does not depend on earlier ones.
pub struct Matcher<'a> {
    patterns: &'a Patterns,
    started: HashMap<String, Started<'a>>,
}

struct Started<'a> {
    dfa: Cow<'a, DFA>,
    cache: Cache,
    /// What it may take to work out a transition, going by the largest state so far.
    transition_steps: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(patterns: &'a Patterns) -> Self {
        Self { patterns, started: HashMap::new() }
    }

    pub fn is_match(
        &mut self,
        pattern: &str,
        text: &str,
        budget: &Budget,
    ) -> Result<bool, Failure> {
        if let Some(started) = self.started.get_mut(pattern) {
            return started.is_match(text, budget);
        }
        let dfa = match self.patterns.0.get(pattern) {
            Some(dfa) => Cow::Borrowed(dfa),
            None => {
                budget.spend(pattern.len().saturating_mul(LATE_STEPS_PER_BYTE))?;
                let dfa = compile(pattern, MAX_LATE_PROGRAM_BYTES);
                budget.spend(
                    dfa.as_ref().map_or(MAX_LATE_PROGRAM_BYTES, |dfa| dfa.get_nfa().memory_usage()),
                )?;
                Cow::Owned(dfa.ok_or(Failure::Pattern)?)
            }
        };
        let started = Started { cache: dfa.create_cache(), dfa, transition_steps: 0 };
        self.started.entry(pattern.to_owned()).or_insert(started).is_match(text, budget)
    }
}

impl Started<'_> {
    /// It steps the automaton itself, because the crate's own search cannot be stopped.
    fn is_match(&mut self, text: &str, budget: &Budget) -> Result<bool, Failure> {
        let Self { dfa, cache, transition_steps } = self;
        let mut state =
            dfa.start_state_forward(cache, &Input::new(text)).map_err(|_| Failure::TooCostly)?;
        for chunk in text.as_bytes().chunks(160) {
            budget.spend(1 + chunk.len() / 10)?;
            for &byte in chunk {
                if state.is_match() || state.is_dead() {
                    return Ok(state.is_match());
                }
                let known =
                    (!state.is_tagged()).then(|| dfa.next_state_untagged(cache, state, byte));
                state = match known.filter(|next| !next.is_unknown()) {
                    Some(next) => next,
                    None => {
                        let before = cache.memory_usage();
                        let next =
                            dfa.next_state(cache, state, byte).map_err(|_| Failure::TooCostly)?;
                        *transition_steps = (cache.memory_usage().saturating_sub(before) / 3)
                            .max(*transition_steps);
                        budget.spend(1 + *transition_steps)?;
                        next
                    }
                };
            }
        }
        Ok(state.is_match()
            || dfa.next_eoi_state(cache, state).map_err(|_| Failure::TooCostly)?.is_match())
    }
}

fn compile(pattern: &str, max_bytes: usize) -> Option<DFA> {
    DFA::builder()
        .configure(DFA::config().skip_cache_capacity_check(true))
        .syntax(syntax::Config::new().utf8(false).octal(true))
        .thompson(thompson::Config::new().utf8(false).nfa_size_limit(Some(max_bytes)))
        .build(&Translation { rest: pattern, out: String::new() }.finish()?)
        .ok()
}

/// From RE2's syntax to the crate's, where the same text means something else.
struct Translation<'a> {
    rest: &'a str,
    out: String,
}

impl Translation<'_> {
    fn finish(mut self) -> Option<String> {
        while let Some(next) = self.next() {
            match next {
                '\\' if self.take("Q") => {
                    let (quoted, rest) = self.rest.split_once("\\E").unwrap_or((self.rest, ""));
                    quoted.chars().for_each(|letter| self.literal(letter));
                    self.rest = rest;
                }
                '\\' if self.take("b") => self.out += r"(?-u:\b)",
                '\\' if self.take("B") => self.out += r"(?-u:\B)",
                '\\' => _ = self.escape()?,
                '[' => self.class()?,
                '{' if !self.is_at_count() => self.literal('{'),
                other => self.out.push(other),
            }
        }
        Some(self.out)
    }

    /// In RE2 a class has no operators, and no class inside it.
    fn class(&mut self) -> Option<()> {
        let opening = if self.take("^") { "[^" } else { "[" };
        self.out += opening;
        loop {
            let is_single = self.class_item()?;
            if is_single && !self.rest.starts_with("-]") && self.take("-") {
                self.out.push('-');
                self.class_item()?;
            }
            if self.take("]") {
                self.out.push(']');
                return Some(());
            }
        }
    }

    /// Whether it is one character.
    fn class_item(&mut self) -> Option<bool> {
        let is_name =
            |name: &str| name.trim_start_matches('^').bytes().all(|byte| byte.is_ascii_lowercase());
        let named = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"));
        if let Some((name, rest)) = named.filter(|(name, _)| is_name(name)) {
            self.out.extend(["[:", name, ":]"]);
            self.rest = rest;
            return Some(false);
        }
        match self.next()? {
            '\\' => return self.escape(),
            letter => self.literal(letter),
        }
        Some(true)
    }

    /// After a backslash. Whether it is one character.
    fn escape(&mut self) -> Option<bool> {
        let letter = self.next()?;
        let ascii = match letter.to_ascii_lowercase() {
            'd' => "0-9",
            'w' => "0-9A-Za-z_",
            's' => r"\t\n\f\r\x20",
            _ if !letter.is_ascii_alphanumeric() => {
                self.literal(letter);
                return Some(true);
            }
            _ => return self.copy_escape(letter),
        };
        self.out.extend([if letter.is_ascii_uppercase() { "[^" } else { "[" }, ascii, "]"]);
        Some(false)
    }

    fn copy_escape(&mut self, mut letter: char) -> Option<bool> {
        let octal =
            || self.rest.bytes().take(2).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        let length = match letter {
            'p' | 'P' | 'x' | 'u' | 'U' if self.rest.starts_with('{') => self.rest.find('}')? + 1,
            'p' | 'P' => 1,
            'x' => 2,
            'u' => 4,
            'U' => 8,
            '0' => octal(),
            // Alone it would be a back-reference, which RE2 refuses.
            '1'..='7' => Some(octal()).filter(|digits| *digits > 0)?,
            _ => 0,
        };
        let (operand, rest) = self.rest.split_at_checked(length)?;
        if operand.starts_with("{^") {
            letter = if letter == 'p' { 'P' } else { 'p' };
        }
        write!(self.out, "\\{letter}{}", operand.replacen("{^", "{", 1)).ok()?;
        self.rest = rest;
        Some(!matches!(letter, 'p' | 'P'))
    }

    fn is_at_count(&self) -> bool {
        let Some((inside, _)) = self.rest.split_once('}') else { return false };
        let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
        !least.is_empty() && least.bytes().chain(most.bytes()).all(|byte| byte.is_ascii_digit())
    }

    fn literal(&mut self, letter: char) {
        let _ = write!(self.out, r"\x{{{:x}}}", u32::from(letter));
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn take(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn a_pattern_means_what_it_does_in_re2() {
        let patterns = Patterns::default();
        let is_match = |pattern, text| Matcher::new(&patterns).is_match(pattern, text, &Budget::new());
        for (pattern, matching, other) in [
            (r"^\w+$", "a_1", "\u{430}a"), (r"^[\w.]+$", "a.b", "é"), (r"^[^\W]$", "a", "é"), (r"^\W$", "é", "a"),
            (r"^\d$", "7", "٧"), (r"\s", "\t", "\u{a0}\u{b}"), (r"^\S+$", "\u{a0}", "a b"),
            (r"\brm\b", "érm", "arm"), (r"a\B", "ab", "aé"),
            ("[;&&>]", "a;b", "ab"), ("[a&&b]", "&", "c"), ("[~~a]", "~", "b"), ("[+--]", ",", "a"),
            ("[[a]", "[", "]"), ("[]a]", "]", "b"), ("[^]a]", "b", "]"), ("[a-]", "-", "b"), (r"[\w-.]", "-", "!"),
            ("[[:digit:]x]", "7", "d"), ("[[:^alpha:]]", "é", "a"), (r"[\x41-\x43]", "B", "D"),
            (r"\<a\>", "<a>", "a"), ("a{,2}", "a{,2}", "aa"), ("^a{2,}$", "aaa", "a"), ("{x", "{x", "x"),
            (r"^\Qa.*\E+$", "a.**", "ab"), (r"\101\0", "A\0", "A"), (r"\p{^Greek}", "a", "α"), (r"^\pL\p{Lu}$", "éÉ", "éé"),
            ("^a$", "a", "a\n"), ("(?i)é", "É", "e"), ("^.$", "🦀", "\n"), ("^$", "", "a"),
        ] {
            assert_eq!([matching, other].map(|text| is_match(pattern, text)), [Ok(true), Ok(false)], "{pattern}");
        }
        for malformed in ["(", "[a", r"(a)\1", "[b-a]", "\\"] {
            assert_eq!(is_match(malformed, ""), Err(Failure::Pattern), "{malformed}");
        }
    }
}
