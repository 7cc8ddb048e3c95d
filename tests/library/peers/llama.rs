//! A conversation with SmolLM2 under llama.cpp.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};
use tokio::sync::Semaphore;
use turnlane::{Disposition, EventKind, InputState, Message, ToolSpec, ToolStatus, tool_fn};

use crate::support::{Service, assert_mentions, builder, soon};

const QUESTION: &str = "What is the weather in Lisbon?";
const STEER: &str = "Thanks. Now tell me in one sentence how many degrees that was.";

#[actix_rt::test]
#[ignore = "needs llama.cpp: run `tests/peers/run llama`"]
async fn streams_calls_a_tool_and_is_steered() {
    let server = std::env::var("LLAMA_ADDRESS").expect("`tests/peers/run llama` sets it");
    let (address, wire) = tap(server);
    let config = format!(
        "agents.main.tools = ['get_weather']
         [model]
         base_url = 'http://{address}/v1'
         name = 'smollm2'
         params = {{ temperature = 0, max_tokens = 100, parallel_tool_calls = false }}"
    );
    let spec = ToolSpec::new("get_weather", "The weather in a city.").parameters(
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}),
    );
    let steered = Arc::new(Semaphore::new(0));
    let gate = steered.clone();
    let weather = tool_fn(spec, move |_: Value, _| {
        let gate = gate.clone();
        async move { Ok(gate.acquire().await.map(|_| "sun, 27 degrees".into())?) }
    });
    let service = Service::start(builder(&config).tool(weather)).await;

    let mut events = service.subscribe();
    service.submit("chat", QUESTION).await.unwrap();
    let (mut steer, mut deltas) = (None, Vec::new());
    loop {
        match &soon(events.recv()).await.unwrap().unwrap().kind {
            EventKind::ToolStarted { .. } if steer.is_none() => {
                steer = Some(service.submit("chat", STEER).await.unwrap());
                steered.add_permits(1);
            }
            EventKind::ToolEnded { .. } => deltas.clear(),
            EventKind::Delta { text, .. } => deltas.push(text.clone()),
            EventKind::RunEnded { outcome, .. } => break println!("run: {outcome:?}"),
            _ => {}
        }
    }
    let transcript = service.transcript("chat").await;
    transcript.iter().for_each(|message| println!("{}", json!(message)));
    println!("streamed: {deltas:?}");

    let [_, Message::Assistant { calls, .. }, Message::Tool(result), ..] = &transcript[..] else {
        panic!("the model called no tool");
    };
    assert_mentions(&calls[0].arguments, &["Lisbon"]);
    assert_eq!(result.status, ToolStatus::Ok);

    let steer = steer.unwrap();
    assert_eq!(steer.disposition, Disposition::Steering);
    let wire = String::from_utf8(wire.lock().unwrap().clone()).unwrap();
    let next_request = wire.split("POST /v1/chat/completions").nth(2).expect("a second request");
    let body: Value = serde_json::from_str(next_request.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_eq!(body["messages"][2]["content"], "sun, 27 degrees");
    assert_eq!(body["messages"][3], json!({"role": "user", "content": STEER}));

    let outcome = service.outcome("chat", &steer.status.id).await.unwrap();
    assert_eq!(outcome.state, InputState::Answered);
    let reply = service.reply("chat", &outcome).await.unwrap().unwrap();
    assert_mentions(&reply.text, &["27"]);
    assert!(deltas.len() > 1, "the answer came in one piece");
    assert_eq!(deltas.concat(), *reply.text);
}

/// An address that leads to `server`, and all the bytes that were sent through it.
fn tap(server: String) -> (String, Arc<Mutex<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, wire) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let sent = wire.clone();
    thread::spawn(move || {
        for client in listener.incoming() {
            let (client, server) = (client.unwrap(), TcpStream::connect(&server).unwrap());
            relay(server.try_clone().unwrap(), client.try_clone().unwrap(), Arc::default());
            relay(client, server, sent.clone());
        }
    });
    (address.to_string(), wire)
}

fn relay(mut from: TcpStream, mut to: TcpStream, copy: Arc<Mutex<Vec<u8>>>) {
    thread::spawn(move || -> io::Result<()> {
        let mut buffer = [0; 4096];
        while let size @ 1.. = from.read(&mut buffer)? {
            copy.lock().unwrap().extend_from_slice(&buffer[..size]);
            to.write_all(&buffer[..size])?;
        }
        to.shutdown(std::net::Shutdown::Write)
    });
}
