//! Calls to a server on loopback: over HTTP directly, through a gate, and through `mcp-remote`.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use serde_json::{Value, json};

use crate::http::Http;
use crate::pipe::{Pipe, call};
use crate::support::{World, closed_port, project_file};
use crate::{at_least, at_most, median, resident_mib};

/// It does as little as a server can, so that the rest shows.
fn answer(request: &str, as_event: bool) -> Response {
    let request: Value = serde_json::from_str(request).unwrap();
    let result = match request["method"].as_str() {
        _ if request["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        Some("initialize") => json!({
            "protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "bench", "version": "0"},
        }),
        _ => json!({"content": [{"type": "text", "text": "read"}]}),
    };
    let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    match as_event {
        true => ([(CONTENT_TYPE, "text/event-stream")], format!("data: {reply}\n\n")),
        false => ([(CONTENT_TYPE, "application/json")], reply.to_string()),
    }
    .into_response()
}

pub fn compare() {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let routes = axum::Router::new()
        .route("/json", post(async |request: String| answer(&request, false)))
        .route("/events", post(async |request: String| answer(&request, true)));
    runtime.spawn(
        axum::serve(listener.tap_io(|it| it.set_nodelay(true).unwrap()), routes).into_future(),
    );

    let mut world = World::new();
    world.connect(closed_port());
    world.set("MCP_REMOTE_CONFIG_DIR", world.path("mcp-remote").display());
    let bridge = project_file("tests/node_modules/mcp-remote/dist/proxy.js").display().to_string();
    let small = call("read_note", json!({"path": "/srv/notes/today.md", "lines": 20}));
    for path in ["json", "events"] {
        let url = format!("http://{address}/{path}");
        let policy = json!({"version": 2, "default": "allow", "servers": {"notes": {"url": url}}, "rules": []});
        world.write("gate.json", policy.to_string());
        let commands = [
            world.command(&["gate", "--policy", "gate.json", "--no-audit"]),
            world.command(&["gate", "--policy", "gate.json"]),
            world.program("node", &[&bridge, &url, "--allow-http", "--silent"]),
        ];
        let (mut direct, mut pipes) = (
            Http::connect(&address.to_string(), &format!("/{path}"), ""),
            commands.map(|mut it| Pipe::open(&mut it)),
        );
        pipes.iter_mut().for_each(|pipe| (0..100).for_each(|_| _ = pipe.time(&small)));
        let [_, ours_mib, theirs_mib] = pipes.each_ref().map(|pipe| resident_mib(pipe.pid()));
        let (mut floor, mut samples): (Vec<f64>, [Vec<f64>; 3]) = Default::default();
        for _ in 0..100 {
            floor.extend((0..50).map(|_| direct.time(&small)));
            for (pipe, latency) in pipes.iter_mut().zip(&mut samples) {
                latency.extend((0..50).map(|_| pipe.time(&small)));
            }
        }
        let floor = median(floor);
        let [bare, ours, theirs] = samples.map(|latency| median(latency) - floor);
        println!(
            "  {path}: direct {floor:.4} ms; added: ours {ours:.4}, without audit {bare:.4}, mcp-remote {theirs:.4}; MiB: ours {ours_mib:.1}, mcp-remote {theirs_mib:.1}"
        );
        at_most("added latency in ms, with audit", ours, 0.15);
        at_least("added latency, mcp-remote / ours", theirs / ours, 10.0);
        at_least("memory, mcp-remote / ours", theirs_mib / ours_mib, 8.0);
    }
}
