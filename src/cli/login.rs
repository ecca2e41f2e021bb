use tokio_stream::wrappers::UnboundedReceiverStream;

use super::output::{say, say_line};
use super::policy_file::PolicyFile;
use super::{Failure, Outcome};
use crate::setup::login;
use crate::transport::oauth::Login;

#[derive(clap::Args)]
pub struct Target {
    /// The server's key in the policy
    server: String,
    #[command(flatten)]
    policy: PolicyFile,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

pub async fn log_in(Args { target: Target { server, policy }, no_open }: Args) -> Outcome {
    let keeper = login::keeper_of(&policy.path()?, &server, true).map_err(Failure::usage)?;
    let (tell, pasted) = tokio::sync::mpsc::unbounded_channel();
    let invite = |login: &Login| {
        let scopes = match login.scopes.join(" ") {
            none if none.is_empty() => none,
            some => format!(", for the scopes {some}"),
        };
        say_line(format!("Log in to {server} at {}{scopes}:", login.issuer()));
        say(format!("\n  {}\n", login.link));
        say(
            "If your browser is on another machine, it ends at an address that does not load. Paste that here.",
        );
        let link = login.link.to_string();
        std::thread::spawn(move || no_open || webbrowser::open(&link).is_ok());
        std::thread::spawn(move || {
            std::io::stdin().lines().map_while(Result::ok).try_for_each(|it| tell.send(it))
        });
    };
    let done = login::log_in(keeper, invite, UnboundedReceiverStream::new(pasted)).await;
    done.map_err(|why| Failure::Failed(format!("cannot log in to {server}: {why}")))?;
    say_line(format!("Logged in to {server}. Your running gates use this login from now on."));
    Ok(())
}

pub async fn log_out(Target { server, policy }: Target) -> Outcome {
    let keeper = login::keeper_of(&policy.path()?, &server, false).map_err(Failure::usage)?;
    say_line(match keeper.log_out().await? {
        None => format!("Nobody was logged in to {server}."),
        Some(true) => format!("Logged out of {server}. Its tokens are deleted and revoked."),
        Some(false) => format!(
            "Logged out of {server}. Its tokens are deleted here, but its authorization server did not revoke them."
        ),
    });
    Ok(())
}
