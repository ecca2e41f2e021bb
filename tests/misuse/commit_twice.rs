use macp_mcp::session::{Session, Settled, Terms};

async fn misuse(session: Session<Settled>, first: Terms, second: Terms) {
    let _ = session.commit(first).await;
    let _ = session.commit(second).await;
}

fn main() {}
