//! A program written against the released library. It is only ever added to.

use std::error::Error;

use macp_mcp::session::{
    self, Closed, Committed, Draft, Ended, Joined, Open, Session, Settled, Terms,
};
use macp_mcp::{
    Approval, ApprovalError, Call, CallError, Client, Grant, Mode, RuntimeError, Tally,
};

#[expect(dead_code, reason = "that it compiles is the check")]
async fn gate(tally: Tally, again: Tally) -> Result<Option<Grant>, Box<dyn Error + Send + Sync>> {
    let client: Client =
        Client::from_env().map_err(|it: RuntimeError| it.code().to_owned())?.clone();
    let draft: Session<Draft> = Session::for_call(&client, &tally);
    let open: Session<Open> = draft.open().await?;
    open.ask(&again).await?;
    let settled: Session<Settled> = match open.settle(tally, |_: &Tally| {}).await {
        Ok(settled) => settled,
        Err(Ended::Failed(error)) => return Err(error.into()),
        Err(Ended::Expired | Ended::Cancelled | Ended::Preempted) => return Ok(None),
        Err(other) => return Err(format!("{other:?}").into()),
    };
    let action = if settled.is_positive() { "yes" } else { "no" };
    let committed: Session<Committed> = settled.commit(Terms::new(action, "scope", "why")).await?;
    let _: (&str, &str) = (committed.id(), committed.commitment_hash());
    Ok(committed.into_grant().inspect(|it| _ = (it.call().preimage(), it.commitment_hash())))
}

#[expect(dead_code, reason = "that it compiles is the check")]
async fn decide(client: &Client) -> Result<Option<Session<Closed>>, RuntimeError> {
    let open = Session::decision(client, "intent", vec!["alice".to_owned()], 1000).open().await?;
    match session::join(client, open.id()).await? {
        Joined::Open(open) => {
            open.declare(true).commit(Terms::new("a", "b", "c")).await.map(|_| None)
        }
        Joined::Closed(closed) => Ok(Some(closed)),
        _ => Ok(None),
    }
}

#[test]
fn calls_approvals_and_hashes_are_made_as_they_were() {
    let call: Call = Call::new("files", "write", r#"{"b": 1, "a": 2}"#).unwrap();
    assert_eq!(call.preimage(), r#"{"arguments":{"a":2,"b":1},"server":"files","tool":"write"}"#);
    assert_eq!(
        macp_mcp::context_id("files", "write", r#"{"a":2,"b":1}"#).unwrap(),
        call.context_id()
    );
    let refused: Result<Call, CallError> = Call::new("files", "write", "{");
    assert_ne!(refused.as_ref().ok(), Some(&call));

    let approval = |mode, threshold| Approval::new(mode, vec!["alice".to_owned()], threshold);
    let too_many: Result<Approval, ApprovalError> = approval(Mode::Quorum, Some(2));
    assert!(too_many.is_err());
    assert_ne!(approval(Mode::Decision, None).unwrap(), approval(Mode::Quorum, None).unwrap());
    let _: Tally = Tally::new(call, approval(Mode::Quorum, Some(1)).unwrap().clone());
    assert_eq!(macp_mcp::commitment_hash(&[0xff]), None::<String>);
}
