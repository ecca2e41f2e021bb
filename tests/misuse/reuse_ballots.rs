use macp_mcp::Tally;

fn misuse(counted: &Tally) -> Tally {
    Tally::clone(counted)
}

fn main() {}
