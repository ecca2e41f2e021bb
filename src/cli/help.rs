//! The first screen of help, and the man pages.

use std::path::Path;
use std::{fs, io};

use clap::Command;
use clap_mangen::Man;

pub const ENVIRONMENT: &str = "\
Environment:
  MACP_AGENT_ID        Who this process is [default: mcp-agent]
  MACP_RUNTIME_TARGET  A runtime's HOST:PORT, reached over TLS
  MACP_AUTH_TOKEN      The bearer token for that runtime
  MACP_TLS_CA_FILE     A PEM bundle to trust in place of the system's roots
  MACP_ALLOW_INSECURE  1 reaches the runtime without TLS
  MACP_DEFAULT_TTL_MS  The TTL of start_session [default: 300000]
  MACP_MCP_HOME        The state folder

With none of the target, the token, the CA file and MACP_ALLOW_INSECURE set, an embedded runtime is started when it is needed.";

/// Each group, and the command with which it begins.
const GROUPS: [(&str, &str); 6] = [
    ("Set up", "demo"),
    ("Decide", "inbox"),
    ("Policy", "doctor"),
    ("Proof", "audit"),
    ("Team", "serve"),
    ("Other", "conformance"),
];

/// Clap cannot group commands, and would take two screens.
pub fn on_one_screen(program: Command) -> Command {
    let mut screen = "\
Makes dangerous MCP tool calls wait for named approvers, and leaves proof.
Usage: macp-mcp [COMMAND]   With none, it serves the eight MACP tools on stdio.

"
    .to_owned();
    for command in program.get_subcommands().filter(|it| !it.is_hide_set()) {
        let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
        let group = GROUPS.iter().find(|(_, first)| *first == name).map_or("", |(group, _)| group);
        screen += &format!("{group:8}{name:13}{about}\n");
    }
    screen += "\nEach takes --help and --version. `gate --help` lists the MACP_* variables.\n";
    program.override_help(screen)
}

pub fn write_man_pages(program: Command, folder: &Path) -> io::Result<()> {
    let mut program = program.disable_help_subcommand(true).after_help(ENVIRONMENT);
    program.build();
    fs::create_dir_all(folder)?;
    write_with_subcommands(program, folder)
}

fn write_with_subcommands(mut command: Command, folder: &Path) -> io::Result<()> {
    for subcommand in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        write_with_subcommands(subcommand.clone(), folder)?;
    }
    // The library's own synopsis leaves out each option's value.
    let usage = command.render_usage().to_string().replacen("Usage: ", "", 1);
    let page = Man::new(command.override_usage(usage)).manual("macp-mcp manual");
    // An empty date would be left out, and the footer would move into its place.
    let page = page.date(" ").source(concat!("macp-mcp ", env!("CARGO_PKG_VERSION")));
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    let roff = String::from_utf8_lossy(&roff).replace(".SH EXTRA\nEnvironment:", ".SH ENVIRONMENT");
    fs::write(folder.join(page.get_filename()), roff)
}
