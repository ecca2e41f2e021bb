//! `serve` beside other gateways, with many agents, and under requests that it must refuse.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::http::Http;
use crate::pipe::{Pipe, call};
use crate::sessions::instant_approver_with;
use crate::support::gateway::{Gateway, team_policy};
use crate::support::{BIN, Host, closed_port};
use crate::{at_least, at_most, median, milliseconds, percentile, resident_mib};

const NO_RATE_LIMIT: &[&str] = &["--caller-rate", "1000000"];

fn small(tool: &str) -> String {
    call(tool, json!({"path": "/srv/notes/today.md", "lines": 20}))
}

fn shared_gateway() -> Gateway {
    let mut policy = team_policy(json!({}));
    policy["servers"]["notes"]["shared"] = true.into();
    Gateway::start(&policy, NO_RATE_LIMIT)
}

fn agent(gateway: &Gateway, token: &str) -> Http {
    Http::connect(&gateway.address, "/mcp", token).greeted()
}

pub fn compare() {
    let peers = std::env::var("MACP_MCP_PEERS").expect("MACP_MCP_PEERS names the peers' folder");
    let (own, shared) = (Gateway::start(&team_policy(json!({})), NO_RATE_LIMIT), shared_gateway());
    let world = &own.world;
    let addresses = [(); 2].map(|()| closed_port().to_string());
    let [proxy_port, node_port] = addresses.each_ref().map(|it| it.rsplit(':').next().unwrap());
    let settings = format!(
        "[proxy]\nname = 'bench'\n[proxy.listen]\nhost = '127.0.0.1'\nport = {proxy_port}\n\
         [[backends]]\nname = 'notes'\ntransport = 'stdio'\ncommand = '{BIN}'\nargs = ['upstream']\n"
    );
    world.write("proxy.toml", settings);
    let mut proxy = world.program(&format!("{peers}/bin/mcp-proxy"), &["--config", "proxy.toml"]);
    let mut node =
        world.program("node", &[&format!("{peers}/node_modules/supergateway/dist/index.js")]);
    node.args(["--stdio", &format!("'{BIN}' upstream"), "--port", node_port]);
    node.args(["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"]);
    let mut others = [Host::start(proxy.env("RUST_LOG", "error")), Host::start(&mut node)];

    let mut direct = Pipe::open(&mut world.command(&["upstream"]));
    let mut clients = [
        ("ours", agent(&own, &own.tokens["bot"]), small("read_note")),
        ("ours, shared server", agent(&shared, &shared.tokens["bot"]), small("read_note")),
        ("mcp-proxy", Http::connect(&addresses[0], "/", "").greeted(), small("notes/read_note")),
        ("supergateway", Http::connect(&addresses[1], "/mcp", "").greeted(), small("read_note")),
    ];
    let (mut floor, mut samples): (Vec<f64>, [Vec<f64>; 4]) = Default::default();
    let plain = small("read_note");
    for _ in 0..100 {
        floor.extend((0..50).map(|_| direct.time(&plain)));
        for ((_, client, params), latency) in clients.iter_mut().zip(&mut samples) {
            latency.extend((0..50).map(|_| client.time(params)));
        }
    }
    others.iter_mut().for_each(Host::kill);
    let floor = median(floor);
    let added = samples.map(|latency| median(latency) - floor);
    println!("  direct, over stdio: {floor:.4} ms");
    clients.iter().zip(added).for_each(|((name, ..), ms)| println!("  {name} adds {ms:.4} ms"));
    let [own, shared, proxy, node] = added;
    at_most("added latency, ours / mcp-proxy", own / proxy, 1.0);
    at_most("the same with a shared server", shared / proxy, 1.0);
    at_least("added latency, supergateway / ours", node / own, 3.0);
}

pub fn agents() {
    let gateway = shared_gateway();
    let add = |number| gateway.token(&["add", &format!("agent-{number}"), "--role", "agent"]);
    let tokens: Vec<_> = (0..=1000).map(add).collect();
    let (mut tokens, params) = (tokens.iter(), small("read_note"));
    let mut agents = Vec::new();
    // The first agent pays for the server, and for the pages of the program that all of them use.
    let [(one, _), (hundred, few_ms), (thousand, many_ms)] = [1, 100, 900].map(|more| {
        agents.extend(tokens.by_ref().take(more).map(|token| agent(&gateway, token)));
        let count = agents.len();
        let latency = median((0..5000).map(|turn| agents[turn % count].time(&params)));
        (resident_mib(gateway.process.pid()) * 1024.0, latency)
    });
    let (few, many) = ((hundred - one) / 100.0, (thousand - one) / 1000.0);
    println!(
        "  with 1 agent {:.1} MiB, with 1,000 more {:.1} MiB",
        one / 1024.0,
        thousand / 1024.0
    );
    println!(
        "  100 agents: {few:.0} KiB each, {few_ms:.3} ms a call; 1,000: {many:.0} KiB, {many_ms:.3} ms"
    );
    at_most("KiB for each of 1,000 agents", many, 200.0);
    at_most("memory for each, 1,000 / 100", many / few, 1.25);
    at_most("latency, 1,000 / 100", many_ms / few_ms, 1.25);

    let _approver = instant_approver_with(&gateway.address, gateway.tokens["alice"].clone().leak());
    for (kind, tool, each) in [("ungated", "read_note", 3000), ("approved", "write_note", 50)] {
        let params = small(tool);
        let elapsed = milliseconds(|| {
            std::thread::scope(|scope| {
                for agent in &mut agents[..16] {
                    scope.spawn(|| (0..each).for_each(|_| _ = agent.time(&params)));
                }
            });
        });
        let rate = f64::from(16 * each) / elapsed * 1000.0;
        println!("  16 agents at once: {rate:.0} {kind} calls a second");
    }
}

pub fn strangers() {
    let gateway = shared_gateway();
    let (pid, params) = (gateway.process.pid(), small("read_note"));
    let mut agent = agent(&gateway, &gateway.tokens["bot"]);
    let quiet = median((0..2000).map(|_| agent.time(&params)));
    let before = resident_mib(pid);
    let head = |token: &str, rest: &str| {
        format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\nauthorization: Bearer {token}\r\n{rest}"
        )
    };
    let (token, part) = (&gateway.tokens["other"], " ".repeat(24 << 10));
    let kinds = [
        ("no valid token", head("wrong", &format!("content-length: 4000000\r\n\r\n{part}"))),
        ("a body of 10 GB", head(token, &format!("content-length: 10000000000\r\n\r\n{part}"))),
        ("a body that stalls", head(token, &format!("content-length: 4000000\r\n\r\n{part}"))),
        ("headers that stall", head("wrong", &format!("x-never-ends: {part}"))),
    ];
    let mut most = before;
    for (kind, request) in kinds {
        let send = |_| {
            let mut stream = TcpStream::connect(&gateway.address).unwrap();
            // It may be refused before all of it is sent.
            let _ = stream.write_all(request.as_bytes());
            stream
        };
        let await_refusal = |mut stream: TcpStream| drop(stream.read(&mut [0]));
        let mut busy = Vec::new();
        let wait = std::thread::scope(|scope| {
            let refused = scope.spawn(|| {
                let streams: Vec<_> = (0..2000).map(send).collect();
                streams.into_iter().for_each(await_refusal);
                milliseconds(|| await_refusal(send(0)))
            });
            while !refused.is_finished() {
                busy.extend((0..20).map(|_| agent.time(&params)));
                most = most.max(resident_mib(pid));
            }
            refused.join().unwrap()
        });
        println!(
            "  2,000 with {kind}: one more is refused after {wait:.1} ms; an agent's call takes {:.3} ms, p99 {:.3}",
            percentile(&mut busy, 0.5),
            percentile(&mut busy, 0.99)
        );
    }
    println!("  before: {quiet:.3} ms a call, and {before:.1} MiB");
    at_most("MiB more at the most", most - before, 128.0);
}
