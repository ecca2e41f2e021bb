//! The checks that start nothing and contact nothing.

use std::path::{Path, PathBuf};

use super::report::{Code, Report};
use crate::os::env;
use crate::policy::{self, Decider, Effect, Policy, Reach, Rule, Server, StartFault, Way};
use crate::transport::RemoteServer;

/// How to reach each server that can be reached. Of the `unknown`, only a host has the values.
pub fn check_servers<'a>(
    (policy, file): (&'a Policy, &Path),
    unknown: &[String],
    report: &mut Report,
) -> Vec<(&'a Server, Reach)> {
    let mut reachable = Vec::new();
    for server in policy.servers.iter().filter(|it| !(it.is_remote() && unknown.contains(&it.key)))
    {
        let key = &server.key;
        if server.lacks_command() {
            report.cannot_know(format!(
                "the command of server {key}, and the paths that it is given (pass --upstream)"
            ));
        }
        let found = server.reach(policy.version, None).and_then(|reach| match &reach {
            Reach::Process(launch) => Ok((format!("runs {}", launch.program.display()), reach)),
            Reach::Remote(address) => {
                RemoteServer::new((**address).clone(), file, 0).map_err(|fault| vec![fault])?;
                Ok((format!("is at {}", address.url.origin().ascii_serialization()), reach))
            }
        });
        match found {
            Ok((place, reach)) => {
                report.passed(format!("server {key} {place}, and its variables are set"));
                reachable.push((server, reach));
            }
            Err(faults) => faults
                .into_iter()
                .filter(|fault| !matches!(fault, StartFault::NoCommand(_)))
                .for_each(|fault| {
                    report.error(Code::CannotStart, fault.to_string());
                }),
        }
    }
    report.cannot_know("whether the host gives the gate the same PATH and variables as this shell");
    reachable
}

pub fn check_shadowing(policy: &Policy, report: &mut Report) {
    let covers = |earlier: &Rule, rule: &Rule, server: &Server| {
        let same_condition = |when| rule.when.as_ref().map(|own| own.source()) == Some(when);
        earlier.applies_to(&server.key)
            && earlier.tool.covers(&rule.tool)
            && earlier.when.as_ref().is_none_or(|when| same_condition(when.source()))
    };
    report.check("no rule is shadowed by an earlier one", |report| {
        for (index, rule) in policy.rules.iter().enumerate() {
            let servers = policy.servers.iter().filter(|server| rule.applies_to(&server.key));
            let shadows = servers.map(|server| {
                policy.rules[..index].iter().position(|earlier| covers(earlier, rule, server))
            });
            let Some(shadows) = shadows.collect::<Option<Vec<_>>>() else { continue };
            let weakens = |earlier: &&usize| {
                let effect = &policy.rules[**earlier].effect;
                *effect != Effect::Deny && *effect != rule.effect && rule.effect != Effect::Allow
            };
            let weaker = shadows.iter().find(weakens);
            let Some(&earlier) = weaker.or(shadows.first()) else { continue };
            let describe = |index| {
                format!("{} ({:?})", Decider::Rule(index), policy.rules[index].tool.as_str())
            };
            let message = format!(
                "{} never decides anything: it is shadowed by {}",
                describe(index),
                describe(earlier)
            );
            report.find(weaker.is_some(), Code::ShadowedRule, message);
        }
    });
}

/// An upstream that can write these files can change its own rules, votes or records.
pub fn check_exposure(policy: &Policy, policy_file: &Path, report: &mut Report) {
    let guarded =
        [("the policy file", Some(policy_file.to_owned())), ("the state folder", env::home().ok())];
    report.check(
        "the policy file and the state folder lie outside the paths given to servers",
        |report| {
            for server in &policy.servers {
                for given in paths_given_to(server) {
                    for (what, path) in guarded
                        .iter()
                        .filter_map(|(what, path)| Some((what, real_path(path.as_ref()?))))
                    {
                        if policy::is_under(&path, &given) || policy::is_under(&given, &path) {
                            let (path, given, key) = (path.display(), given.display(), &server.key);
                            report.error(
                                Code::ExposedPath,
                                format!("{what} {path} is exposed: server {key} is given {given}"),
                            );
                        }
                    }
                }
            }
        },
    );
}

fn paths_given_to(server: &Server) -> Vec<PathBuf> {
    let Way::Process(server) = &server.way else { return Vec::new() };
    let words = server.command.iter().skip(1).map(|word| word.to_string_lossy().into_owned());
    // These tell a wrapped server's gate where things are, and say nothing to the server.
    let own = server.env.iter().filter(|(name, _)| !name.starts_with("MACP_"));
    let words: Vec<_> = words.chain(own.map(|(_, value)| value.clone())).collect();
    // A path may be part of `--root=DIR`, or of a container's `-v DIR:/data`.
    let parts = words.iter().flat_map(|word| word.split(['=', ',', ':']).chain([word.as_str()]));
    let locate = |part: &str| match Path::new(part).strip_prefix("~") {
        Ok(rest) => dirs::home_dir().unwrap_or_default().join(rest),
        Err(_) => server.cwd.clone().unwrap_or_default().join(part),
    };
    let mut paths: Vec<_> = parts
        .filter(|part| !part.is_empty())
        .filter_map(|part| locate(part).canonicalize().ok())
        .collect();
    paths.sort();
    paths.dedup();
    paths
}

/// `path` with links resolved, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?).components().collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}
