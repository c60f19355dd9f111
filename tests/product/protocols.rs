//! Streaming, kept conversations and the KakaoTalk skill.

use crate::common::{Place, Server};
use serde_json::{Value, json};

const ID: &str = "0123456789abcdef";

fn kakao(server: &Server, bot: &str, user: &str, utterance: &str) -> String {
    let request = json!({"utterance": utterance, "user": {"id": user, "type": "botUserKey"}, "timezone": "Asia/Seoul"});
    let (status, answer) = server.post(
        "/kakao",
        json!({"bot": {"id": bot}, "action": {}, "userRequest": request}),
    );
    assert_eq!((status, &answer["version"]), (200, &json!("2.0")));
    answer["template"]["outputs"][0]["simpleText"]["text"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn the_pieces_of_a_stream_join_to_the_unstreamed_reply() {
    let server = Place::new().serve("--explain");
    let wild = (0..40)
        .map(|seed| json!({"temperature": 4, "seed": seed, "max_tokens": 40, "reference": false}));
    let plain = [
        json!({"reference": "뷁 🫠 좋아요 ㅋㅋ <user> 또 봐요"}),
        json!({"beams": 3}),
        json!({"max_tokens": 1}),
    ];
    let mut most = 0;
    for mut body in wild.chain(plain) {
        body["history"] = json!(["오늘 어땠어?"]);
        let whole = server.reply(body.clone());
        body["stream"] = true.into();
        let stream = server
            .request("POST", "/reply")
            .json(&body)
            .send()
            .unwrap()
            .text()
            .unwrap();
        let mut events: Vec<Value> = stream
            .lines()
            .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
            .collect();
        assert_eq!(events.pop().unwrap()["reply"], whole["reply"]);
        assert_eq!(
            whole["reply"],
            events
                .iter()
                .map(|event| event["delta"].as_str().unwrap())
                .collect::<String>()
        );
        most = most.max(events.len());
    }
    assert!(most > 5);
}

#[test]
fn a_conversation_keeps_its_own_history_until_it_expires() {
    let server = Place::new().serve("--explain --conversation-ttl 3");
    let say = |id: &str, text: &str| {
        server.reply(json!({"conversation": id, "history": [text], "reference": false}))
    };
    let first = say(ID, "안녕");
    let prompt = format!(
        "<user> 안녕 <agent> {} <user> 뭐 해 <refer> <empty>",
        first["reply"].as_str().unwrap()
    );
    assert_eq!(say(ID, "뭐 해")["prompt"], prompt);
    let alone = "<user> 뭐 해 <refer> <empty>";
    assert_eq!(say(&ID.to_uppercase(), "뭐 해")["prompt"], alone);
    kakao(&server, "", ID.trim_start_matches('0'), "비밀이야");
    assert_eq!(
        say(&format!("0::{}", ID.trim_start_matches('0')), "뭐 해")["prompt"],
        alone
    );
    std::thread::sleep(std::time::Duration::from_millis(3100));
    assert_eq!(say(ID, "뭐 해")["prompt"], alone);
    assert_eq!(
        server
            .post(
                "/reply",
                json!({"conversation": "short", "history": ["안녕"]})
            )
            .0,
        422
    );
}

#[test]
fn kakao_has_a_history_for_each_bot_and_user() {
    let place = Place::new();
    let (film, exam) = (crate::index::FILM, crate::index::EXAM);
    place.write_dialogues("table.jsonl", &[film, exam]);
    place.run("index table.jsonl --public --out index");
    let server = place.serve("--index index --fallback 네?");
    let talks = [
        ("a", "1", film),
        ("a", "2", exam),
        ("b", "1", exam),
        ("b", "2", film),
    ];
    for turn in [0, 2] {
        for (bot, user, dialogue) in talks {
            assert_eq!(
                kakao(&server, bot, user, dialogue[turn]),
                dialogue[turn + 1]
            );
        }
    }
    assert_eq!(kakao(&server, "a", "1", " "), "네?");
    assert_eq!(server.post("/kakao", "{}").0, 422);
}
