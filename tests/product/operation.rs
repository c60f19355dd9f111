//! Keys, limits and signals.

use crate::{
    common::{Place, Server, signal, wait_until},
    index::{EXAM, FILM},
};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

fn long_request() -> Value {
    json!({"history": ["안녕"], "min_tokens": 500, "beams": 16})
}

fn wait_for_work(server: &Server) {
    wait_until(|| server.metric("malbeot_running_requests") > 0.0);
}

#[test]
fn only_a_key_or_no_auth_opens_the_server_to_others() {
    let place = Place::new();
    place.refuses("serve --listen 0.0.0.0:0", "--api-key");
    let server = place.serve("--no-index --api-key secret --log-json");
    let status = |route: &str, key: &str| {
        let method = if ["/reply", "/kakao", "/v1/chat/completions"].contains(&route) {
            "POST"
        } else {
            "GET"
        };
        server
            .request(method, route)
            .bearer_auth(key)
            .send()
            .unwrap()
            .status()
            .as_u16()
    };
    for route in [
        "/reply",
        "/kakao",
        "/v1/chat/completions",
        "/v1/models",
        "/info",
        "/metrics",
        "/openapi.json",
    ] {
        assert!(
            status(route, "secreT") == 401 && status(route, "secret") != 401,
            "{route}"
        );
    }
    assert_eq!(
        ["/health", "/", "/chat.js"].map(|route| status(route, "")),
        [200; 3]
    );
    let log = server.log.lock().unwrap();
    assert!(
        !log.contains("secret")
            && log
                .lines()
                .all(|line| serde_json::from_str::<Value>(line).is_ok())
    );
}

#[test]
fn other_sites_are_shut_out_unless_named() {
    let place = Place::new();
    let allows = |server: &Server, origin: &str| {
        let asking = server
            .request("OPTIONS", "/reply")
            .header("origin", origin)
            .header("access-control-request-method", "POST");
        asking
            .send()
            .unwrap()
            .headers()
            .contains_key("access-control-allow-origin")
    };
    assert!(!allows(
        &place.serve("--no-index"),
        "https://shop.example.com"
    ));
    let open = place.serve("--no-index --cors-origin https://shop.example.com/");
    assert!(
        allows(&open, "https://shop.example.com") && !allows(&open, "https://other.example.com")
    );
}

#[test]
fn a_server_with_no_key_answers_only_its_own_names() {
    let place = Place::new();
    let status = |server: &Server, headers: &[(&str, &str)]| {
        let request = server
            .request("POST", "/reply")
            .json(&json!({"history": ["안녕"]}));
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        request
            .bearer_auth("secret")
            .send()
            .unwrap()
            .status()
            .as_u16()
    };
    let server = place
        .serve("--no-index --allow-host Chat.example.com --cors-origin https://shop.example.com");
    for own in [
        ("host", "localhost:8080"),
        ("host", "[::1]:1"),
        ("host", "chat.example.com"),
        ("origin", "https://chat.example.com"),
        ("origin", "https://shop.example.com"),
    ] {
        assert_eq!(status(&server, &[own]), 200, "{own:?}");
    }
    for foreign in [
        ("host", "other.example.com"),
        ("host", "localhost.example.com"),
        ("origin", "https://other.example.com"),
        ("origin", "null"),
    ] {
        assert_eq!(status(&server, &[foreign]), 403, "{foreign:?}");
    }
    assert_eq!(
        status(
            &place.serve("--no-index --api-key secret"),
            &[("host", "other.example.com")]
        ),
        200
    );
}

#[test]
fn a_full_server_refuses_at_once_and_a_late_reply_is_given_up() {
    let server = Place::new()
        .serve("--no-index --max-requests 1 --deadline 2 --precision f32 --busy 바빠요");
    thread::scope(|scope| {
        let slow = scope.spawn(|| server.post("/reply", long_request()));
        wait_for_work(&server);
        let refused = server
            .request("POST", "/reply")
            .json(&long_request())
            .send()
            .unwrap();
        assert!(refused.status() == 429 && refused.headers().contains_key("retry-after"));
        let (status, answer) = server.post("/kakao", json!({"userRequest": {"utterance": "안녕"}}));
        assert!(status == 200 && answer.to_string().contains("바빠요"));
        assert_eq!(slow.join().unwrap().1["error"]["code"], "deadline_exceeded");
    });
    assert_eq!(server.ask(&["안녕"])["source"], "generated");
}

#[test]
fn a_client_that_stalls_is_dropped() {
    let server = Place::new().serve("--no-index");
    let sockets = [
        "POST /reply HTTP/1.1\r\nhost",
        "POST /reply HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{",
    ]
    .map(|start| {
        let mut socket = TcpStream::connect(&server.address).unwrap();
        socket.write_all(start.as_bytes()).unwrap();
        socket
    });
    let [_, with_head] = sockets.map(|mut socket| {
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        answer
    });
    assert!(with_head.starts_with("HTTP/1.1 408"));
}

#[test]
fn sigterm_finishes_the_requests_under_way() {
    let mut server = Place::new().serve("--no-index");
    thread::scope(|scope| {
        let slow = scope.spawn(|| server.reply(long_request()));
        wait_for_work(&server);
        signal(&server.child, Signal::TERM);
        assert_eq!(slow.join().unwrap()["usage"]["reply_tokens"], 500);
    });
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn sighup_swaps_in_a_new_index_but_not_a_bad_one_and_fails_no_request() {
    let place = Place::new();
    let build = |reply: &str| {
        place.write_dialogues("logs.jsonl", &[[FILM[0], reply]]);
        place.run("index logs.jsonl --public --out index --force");
    };
    build(FILM[1]);
    let (server, done) = (place.serve("--index index"), AtomicBool::new(false));
    let reload = |result: &str| {
        signal(&server.child, Signal::HUP);
        wait_until(|| {
            server.metric(&format!(r#"malbeot_reloads_total{{result="{result}"}}"#)) == 1.0
        });
        server.ask(&FILM[..1])["reply"].clone()
    };
    build(EXAM[3]);
    let replies = thread::scope(|scope| {
        scope.spawn(|| wait_until(|| server.ask(&FILM[..1]).is_object() && done.load(Relaxed)));
        let new = reload("done");
        place.write("index/graph.bin", "damaged");
        let kept = reload("failed");
        done.store(true, Relaxed);
        [new, kept]
    });
    assert_eq!(replies, [EXAM[3]; 2]);
}
