use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::output::{say, say_json, say_line};
use super::{Failure, Outcome};
use crate::embedded::team::{Member, Role, Roster, TokenFile};
use crate::macp::launch::RuntimeFolder;
use crate::os::clock;
use crate::serve::site;
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token for an identity, and print it this once
    Add {
        name: String,
        /// What it may do [default: all that the runtime offers, and not /mcp]
        #[arg(long, value_parser = role())]
        role: Option<Role>,
        /// The person who answers for this agent
        #[arg(long, value_name = "PERSON")]
        owner: Option<String>,
    },
    /// Print a link with which an approver enrols a passkey, once
    Invite {
        name: String,
        /// How long the link lasts
        #[arg(long = "for", value_name = "SPAN", default_value = "3d", value_parser = span)]
        life_ms: u64,
        /// The gateway's address [default: the one that `serve` last had on this folder]
        #[arg(long)]
        url: Option<String>,
    },
    /// Make a new token for an identity, while its old one works a little longer
    Rotate {
        name: String,
        /// How long the old one works. `0s` ends it now
        #[arg(long = "overlap", value_name = "SPAN", default_value = "1h", value_parser = span)]
        overlap_ms: u64,
    },
    /// List the identities that have access
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// End an identity's tokens, passkeys, sign-ins and undecided ballots, at once
    Revoke { name: String },
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(Role::ALL.map(Role::name))
        .try_map(|name| serde_json::from_value(name.into()))
}

fn span(text: &str) -> Result<u64, &'static str> {
    clock::parse_span(text).ok_or("expected a length of time such as 0s, 90m or 7d")
}

pub fn run(folder: &RuntimeFolder, command: Command) -> Outcome {
    let tokens = TokenFile::in_folder(folder);
    match command {
        Command::Add { name, role, owner } => {
            say(tokens.add(&name, role, owner.as_deref())?);
            tracing::warn!("this token is shown once; {}", how_to_use(&name, role));
            let roster = tokens.read()?;
            if let Some(owner) =
                owner.filter(|it| !roster.members.get(it).is_some_and(Member::may_vote))
            {
                tracing::warn!(
                    "warning: no approver is named {owner} yet, and rules go by that exact name"
                );
            }
        }
        Command::Invite { name, life_ms, url } => {
            let unknown = || {
                Failure::usage(
                    "no gateway has run on this folder yet: start `macp-mcp serve`, or pass --url",
                )
            };
            let url = site::parse_url(&url.or_else(|| site::noted_in(folder)).ok_or_else(unknown)?)
                .map_err(Failure::usage)?;
            say(format!("{url}#invitation={}", tokens.invite(&name, life_ms)?));
            let life = text::duration(life_ms.try_into().unwrap_or(i64::MAX));
            tracing::warn!(
                "whoever opens this link first can vote as {name}; it works once, for {life}"
            );
        }
        Command::Rotate { name, overlap_ms } => {
            say(tokens.rotate(&name, overlap_ms)?);
            let until = text::timestamp(clock::wall_ms().saturating_add_unsigned(overlap_ms));
            tracing::warn!("this token is shown once; the one that it replaces ends at {until}");
        }
        Command::List { json } => return list(&*tokens.read()?, json),
        Command::Revoke { name } => {
            let has_passkeys = !tokens.revoke(&name)?.passkeys.is_empty();
            say_line(format!(
                "The {} of {name} is revoked.",
                if has_passkeys { "access" } else { "token" }
            ));
            let roster = tokens.read()?;
            let owned =
                roster.members.iter().filter(|(_, member)| member.owner.as_ref() == Some(&name));
            if let owned @ [_, ..] = &owned.map(|(agent, _)| agent.as_str()).collect::<Vec<_>>()[..]
            {
                tracing::warn!(
                    "warning: the agents of {name} keep their tokens: {}",
                    owned.join(", ")
                );
            }
        }
    }
    Ok(())
}

fn how_to_use(name: &str, role: Option<Role>) -> String {
    let variables = format!("use it as MACP_AUTH_TOKEN, with MACP_AGENT_ID={name}");
    match role {
        Some(Role::Agent) => "send it to /mcp as `Authorization: Bearer TOKEN`".to_owned(),
        Some(Role::Approver) => format!(
            "{variables}. For a browser, `macp-mcp runtime token invite {name}` prints a link"
        ),
        Some(Role::Gate | Role::Auditor) | None => variables,
    }
}

fn list(roster: &Roster, as_json: bool) -> Outcome {
    let now = clock::wall_ms();
    let lasting = |secret: &Option<crate::embedded::team::Lapsing>| {
        secret.as_ref().map(|it| it.expires_at_unix_ms).filter(|at| now < *at)
    };
    if as_json {
        let object = |(name, member): (&String, &Member)| {
            json!({
                "name": name, "created_at_unix_ms": member.created_at_unix_ms, "role": member.role, "owner": member.owner,
                "has_token": member.digest.is_some(), "passkeys": member.passkeys,
                "old_token_until_unix_ms": lasting(&member.earlier), "invited_until_unix_ms": lasting(&member.invitation),
            })
        };
        return say_json(&roster.members.iter().map(object).collect::<Vec<_>>());
    }
    let row = |(name, member): (&String, &Member)| {
        let until = |what, secret| {
            lasting(secret).map(|at| format!("{what} until {}", text::timestamp(at)))
        };
        let passkeys =
            (!member.passkeys.is_empty()).then(|| text::counted(member.passkeys.len(), "passkey"));
        let ways = [
            member.digest.as_ref().map(|_| "token".to_owned()),
            until("old token", &member.earlier),
            passkeys,
            until("invited", &member.invitation),
        ];
        vec![
            name.clone(),
            text::timestamp(member.created_at_unix_ms),
            member.role.map_or("-", Role::name).to_owned(),
            member.owner.clone().unwrap_or("-".to_owned()),
            ways.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ]
    };
    say(text::table(
        ["IDENTITY", "CREATED", "ROLE", "OWNER", "ACCESS"],
        roster.members.iter().map(row),
    ));
    Ok(())
}
