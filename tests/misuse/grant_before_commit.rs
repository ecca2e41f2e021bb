use macp_mcp::session::{Session, Settled};

fn misuse(session: Session<Settled>) {
    let _ = session.into_grant();
}

fn main() {}
