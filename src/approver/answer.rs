//! What a line typed at `watch` means. Whatever is in doubt is no vote.

use std::path::{Component, Path, PathBuf};

use super::held_call::HeldCall;
use crate::model::permit::PermitTerms;
use crate::model::tally::Vote;
use crate::os::clock;

const USUAL_PERMIT_MS: u64 = 30 * 60 * 1000;

#[derive(Debug, PartialEq)]
pub enum Answer {
    Vote(Vote, String),
    /// This call, and those identical to it.
    RejectSame(String),
    Permit(PermitWish),
    /// The other of the diff and the raw fields.
    Raw,
    Skip,
    Quit,
}

/// It displays as a hint.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unclear {
    #[error("That was no vote. To {verb} with that reason, type: {verb} {reason}")]
    Reason { verb: &'static str, reason: String },
    #[error("That was no vote. To give a permit, type: permit [30m] [under DIR | anywhere]")]
    Permit,
    #[error("That was no vote. Type approve (a), reject (r) or abstain, with any reason after it.")]
    Other,
}

#[derive(Debug, Default, PartialEq)]
pub struct PermitWish {
    for_ms: Option<u64>,
    reach: Reach,
}

#[derive(Debug, Default, PartialEq)]
enum Reach {
    #[default]
    Usual,
    Under(String),
    Anywhere,
}

fn first_word(line: &str) -> (String, &str) {
    let (word, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
    (word.to_lowercase(), rest.trim())
}

impl Answer {
    pub fn parse(line: &str) -> Result<Self, Unclear> {
        let (word, rest) = first_word(line);
        let word = if rest.is_empty() { &word } else { word.trim_end_matches([',', ':']) };
        let (reason, (next, after)) = (rest.to_owned(), first_word(rest));
        let wants_permit = matches!(&*next, "--for" | "--under")
            || next == "for" && clock::parse_span(&first_word(after).0).is_some();
        Ok(match (word, rest.is_empty()) {
            ("a" | "approve", _) if wants_permit => Self::Permit(PermitWish::parse(rest)?),
            ("a" | "y" | "yes", true) | ("approve", _) => Self::Vote(Vote::Approve, reason),
            ("n" | "no", true) | ("r" | "reject", _) => Self::Vote(Vote::Reject, reason),
            // Neither "a moment, please" nor "no idea" is a vote.
            ("a" | "y" | "yes", false) => return Err(Unclear::Reason { verb: "approve", reason }),
            ("n" | "no", false) => return Err(Unclear::Reason { verb: "reject", reason }),
            ("abstain", _) => Self::Vote(Vote::Abstain, reason),
            ("reject-same", _) => Self::RejectSame(reason),
            ("p" | "permit", _) => Self::Permit(PermitWish::parse(rest)?),
            ("v" | "raw" | "diff", true) => Self::Raw,
            ("s" | "skip", _) => Self::Skip,
            ("q" | "quit", _) => Self::Quit,
            _ => return Err(Unclear::Other),
        })
    }
}

impl PermitWish {
    fn parse(mut line: &str) -> Result<Self, Unclear> {
        let mut for_ms = None;
        let reach = loop {
            let (word, rest) = first_word(line);
            match (word.trim_start_matches("--"), rest.is_empty()) {
                ("", true) => break Reach::Usual,
                ("anywhere", true) => break Reach::Anywhere,
                ("under", false) => break Reach::Under(folder(rest).map_err(|_| Unclear::Permit)?),
                ("for", false) => {}
                _ if for_ms.is_some() => return Err(Unclear::Permit),
                _ => for_ms = Some(clock::parse_span(&word).ok_or(Unclear::Permit)?),
            }
            line = rest;
        };
        Ok(Self { for_ms, reach })
    }

    /// Where nothing was said: half an hour, in the project if the call's paths are, or else in
    /// the narrowest folder that holds them.
    pub fn terms(self, call: &HeldCall) -> PermitTerms {
        let usual_ms = call.permit_ms.unwrap_or(u64::MAX).min(USUAL_PERMIT_MS);
        let under = match self.reach {
            Reach::Under(dir) => Some(dir),
            Reach::Anywhere => None,
            Reach::Usual => {
                let folders = call.permit_folders();
                call.project_around(&folders).or(folders.into_iter().next())
            }
        };
        PermitTerms { for_ms: self.for_ms.unwrap_or(usual_ms), under }
    }
}

/// A permit's folder as it was typed, made absolute.
pub fn folder(typed: &str) -> std::io::Result<String> {
    let in_home = Path::new(typed).strip_prefix("~").ok().zip(dirs::home_dir());
    let path = std::path::absolute(in_home.map_or(typed.into(), |(rest, home)| home.join(rest)))?;
    let path: PathBuf = match path.components().any(|part| part == Component::ParentDir) {
        true => path.canonicalize()?,
        false => path.components().collect(),
    };
    Ok(path.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_a_vote_only_when_it_can_mean_nothing_else() {
        let vote = |vote, reason: &str| Ok(Answer::Vote(vote, reason.to_owned()));
        assert_eq!(Answer::parse(" Y "), vote(Vote::Approve, ""));
        assert_eq!(Answer::parse("reject: Too risky"), vote(Vote::Reject, "Too risky"));
        assert_eq!(Answer::parse("approve for now"), vote(Vote::Approve, "for now"));
        for line in ["", "a,", "a moment", "yes but", "no idea", "wrong folder", "p 30", "p 1m 2m"]
        {
            assert!(Answer::parse(line).is_err(), "{line}");
        }
        let hint = Answer::parse("no, use a constant").unwrap_err().to_string();
        assert!(hint.ends_with("type: reject use a constant"), "{hint}");
    }

    #[test]
    fn a_permit_can_be_asked_for_in_the_words_of_the_command() {
        let here = std::env::current_dir().unwrap().join("my files").display().to_string();
        for line in ["p 5m under my files/", "approve --for 5m --under ./my files"] {
            let wish = PermitWish { for_ms: Some(300_000), reach: Reach::Under(here.clone()) };
            assert_eq!(Answer::parse(line), Ok(Answer::Permit(wish)), "{line}");
        }
    }
}
