//! Who votes, and with which key.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use super::{Failure, settings_as};
use crate::approver::{Approver, AskPassphrase, OwnKey, Sightings, Signer};
use crate::macp::Client;
use crate::os::env;
use crate::text;

#[derive(clap::Args)]
pub struct Identity {
    /// Act as this approver [default: MACP_AGENT_ID, or for a person the login name]
    #[arg(long = "as", value_name = "NAME", global = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Sign votes with this SSH key, or by its .pub file through ssh-agent [default: any key in
    /// ssh-agent that the policy lists for this approver]
    #[arg(long, value_name = "FILE", global = true)]
    pub key: Option<PathBuf>,
    /// A key that cannot be opened must not hold up a rejection.
    #[arg(skip)]
    pub only_objects: bool,
}

impl Identity {
    /// With a token, a wrong name would look like a day without calls, so it is checked first.
    pub async fn person(self) -> Result<Approver, Failure> {
        let settings = settings_as(self.given().or_else(env::login_name))?;
        let client = Client::new(&settings);
        if settings.token.is_some() {
            client.check_identity().await?;
        }
        self.with_key(client, io::stdin().is_terminal().then_some(ask_passphrase)).await
    }

    /// A model's vote must never be credited to the person who is logged in.
    pub async fn agent(self) -> Result<Approver, Failure> {
        let name = self.given().ok_or(Failure::Usage(
            "name this approver with --as NAME or MACP_AGENT_ID".to_owned(),
        ))?;
        self.with_key(Client::new(&settings_as(Some(name))?), None).await
    }

    fn given(&self) -> Option<String> {
        self.name.clone().or_else(|| env::variable("MACP_AGENT_ID"))
    }

    async fn with_key(
        self,
        client: Client,
        ask: Option<AskPassphrase>,
    ) -> Result<Approver, Failure> {
        let mut signer =
            Signer { key: None, sightings: Sightings::in_home(env::home()), is_remote: false };
        if let Some(path) = self.key {
            match OwnKey::open(&path, ask)
                .await
                .map_err(|why| format!("--key {}: {why}", path.display()))
            {
                Ok(key) => signer.key = Some(key),
                Err(why) if self.only_objects => tracing::warn!("{why}"),
                Err(why) => return Err(Failure::Usage(why)),
            }
        }
        Ok(Approver::signing(client, signer))
    }
}

fn ask_passphrase(path: &Path) -> io::Result<String> {
    rpassword::prompt_password(text::line(&format!("Passphrase for {}: ", path.display())))
}
