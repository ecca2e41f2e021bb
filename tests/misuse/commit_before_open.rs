use macp_mcp::session::{Draft, Session, Terms};

async fn misuse(session: Session<Draft>, terms: Terms) {
    let _ = session.commit(terms).await;
}

fn main() {}
