//! Work that involves a runtime, which here keeps sessions in memory alone.

use macp_runtime::pb::macp_runtime_service_client::MacpRuntimeServiceClient;
use macp_runtime::pb::{self, session_lifecycle_event::EventType};
use macp_runtime::quorum_pb::ApprovePayload;
use serde_json::json;

use crate::pipe::{Pipe, call};
use crate::support::{BIN, QUORUM, Served, World, grpc_request, policy_v1, send_request};
use crate::{at_least, median, milliseconds};

pub fn compare(twin: &str) {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev", "--memory"]);
    world.connect(&runtime.address);
    let report = |what: &str, rounds: usize, factor: f64, measure: &mut dyn FnMut(usize) -> f64| {
        let (ours, twins): (Vec<_>, Vec<_>) = (0..rounds).map(|_| (measure(0), measure(1))).unzip();
        let (ours, twins) = (median(ours), median(twins));
        println!("  {what}: ours {ours:.2} ms, twin {twins:.1} ms");
        at_least("twin / ours", twins / ours, factor);
    };
    let programs = [BIN, twin];

    report("spawn to the initialize reply", 7, 100.0, &mut |who| {
        milliseconds(|| Pipe::open(&mut world.program(programs[who], &[])))
    });

    let mut servers = programs.map(|program| Pipe::open(&mut world.program(program, &[])));
    let id = servers[0].structured(&call("start_session", json!({"intent": "i", "participants": []})))["session_id"].take();
    servers[0].time(&call("propose", json!({"session_id": id, "proposal_id": "p", "option": "o"})));
    report("get_session on an open session", 9, 200.0, &mut |who| {
        servers[who].time(&call("get_session", json!({"session_id": id})))
    });

    let _approver = instant_approver(&runtime.address);
    world.write("gate.json", policy_v1(json!({})).to_string());
    let gate =
        |program| {
            Pipe::open(&mut world.program(
                program,
                &["gate", "--policy", "gate.json", "--upstream", BIN, "upstream"],
            ))
        };
    let mut gates = programs.map(gate);
    report("a gated call with an instant approver", 300, 3.0, &mut |who| {
        gates[who].time(&call("write_note", json!({"text": "hi"})))
    });
}

/// Approves each new Quorum session as alice, until it is dropped.
pub fn instant_approver(address: &str) -> tokio::runtime::Runtime {
    instant_approver_with(address, "alice")
}

pub fn instant_approver_with(address: &str, token: &'static str) -> tokio::runtime::Runtime {
    let executor =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let mut stub =
        executor.block_on(MacpRuntimeServiceClient::connect(format!("http://{address}"))).unwrap();
    let watching =
        executor.block_on(stub.watch_sessions(grpc_request(token, pb::WatchSessionsRequest {})));
    let mut events = watching.unwrap().into_inner();
    executor.spawn(async move {
        while let Some(event) = events.message().await.unwrap().and_then(|message| message.event) {
            let is_new = event.event_type() == EventType::Created;
            let Some(session) = event.session.filter(|session| is_new && session.mode == QUORUM)
            else {
                continue;
            };
            let (mut stub, id) = (stub.clone(), session.session_id);
            tokio::spawn(async move {
                let subscribe = pb::StreamSessionRequest {
                    subscribe_session_id: id.clone(),
                    after_sequence: 1,
                    envelope: None,
                };
                // The stream ends with this task, or the connection would run out of them.
                let (frames, queued) = tokio::sync::mpsc::channel(1);
                frames.send(subscribe).await.unwrap();
                let queued = tokio_stream::wrappers::ReceiverStream::new(queued);
                let mut history =
                    stub.stream_session(grpc_request(token, queued)).await.unwrap().into_inner();
                history.message().await.unwrap();
                let ballot =
                    ApprovePayload { request_id: session.context_id, reason: String::new() };
                let _ = stub.send(send_request(token, &id, QUORUM, "Approve", ballot)).await;
            });
        }
    });
    executor
}
