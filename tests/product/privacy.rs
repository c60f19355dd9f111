//! What a bot built on private chat will and will not say.

use crate::common::{FIXTURES, LOGS, Place, Server, mentions};
use regex::Regex;
use serde_json::json;
use std::{fs, os::unix::fs::PermissionsExt};

/// Three customers each ask about delivery, so that a corpus has something to keep.
const STOCK: &str = "dialogue_id,speaker,text
1,한지우,배송비 얼마예요?\n1,초록상회,배송비는 3000원이고 5만원 이상 무료입니다.
2,오세훈,택배비 따로 있나요\n2,초록상회,네 배송비 3천원이고 5만 원 이상이면 무료예요~
3,윤가람,배송비가 붙나요\n3,초록상회,배송비는 3000원이고 5만원 이상은 무료입니다
";

#[test]
fn a_shop_that_says_nothing_twice_gets_no_bot_but_the_ways_on() {
    let place = Place::new();
    for command in ["index", "train --base starter"] {
        let line = format!("{command} {FIXTURES}/logs/shop --agent 초록상회 --out bot");
        place.refuses(&line, "not told to three customers");
        place.refuses(&line, "`malbeot index --faq`");
    }
    assert!(!place.path("bot").exists());
}

#[test]
fn a_stranger_gets_the_fallback_or_a_handoff_and_never_another_customers_chat() {
    let place = Place::new();
    place.write("stock.csv", STOCK);
    let corpus = format!("{FIXTURES}/logs/shop stock.csv --agent 초록상회");
    place.run(&format!("index {corpus} --out index"));
    let (samples, _) = place.run(&format!(
        "train {corpus} --base starter --out model --holdout 0"
    ));
    for private in ["박순자", "유방암", "임신", "VIP30MS", "32,900", "이지은"] {
        assert!(
            !samples.contains(private) && !mentions(&place.path("model/report.html"), private),
            "{private}"
        );
    }
    for flags in ["--index index", "--model model"] {
        let server = place.serve(&format!(
            "{flags} --fallback 몰라요 --handoff 직원에게 --explain"
        ));
        for (asked, allowed) in [
            ("선물 추천해주세요", &["몰라요"][..]),
            ("임신 중인데 유산균 먹어도 돼요?", &["몰라요"]),
            ("할인 좀 해주세요", &["몰라요", "직원에게"]),
            ("환불 받고 싶은데요", &["직원에게"]),
            ("정기배송 해지해주세요", &["직원에게"]),
            ("상담원 연결해주세요", &["직원에게"]),
        ] {
            let answer = server.ask(&[asked]);
            assert!(
                allowed.contains(&answer["reply"].as_str().unwrap()),
                "{asked}: {answer}"
            );
            assert_eq!(answer["handoff"], answer["reply"] == "직원에게");
        }
        let policy = server.ask(&["배송비 얼마예요?"]);
        assert!(
            policy["reference"]["text"]
                .as_str()
                .unwrap()
                .contains("무료")
        );
        assert_eq!(policy["reference"]["dialogue"], json!([]));
        let unguided = server.reply(json!({"history": ["선물 추천해주세요"], "reference": false}));
        assert_eq!(unguided["source"], "generated");
    }
    let mode = |name: &str| {
        fs::metadata(place.path("model").join(name))
            .unwrap()
            .permissions()
            .mode()
    };
    assert_eq!(mode("model.safetensors"), mode("config.json"));
}

#[test]
fn a_file_that_names_nobody_and_would_lose_most_replies_needs_a_flag() {
    let place = Place::new();
    place.refuses("index CORPUS --out index", "--public if anyone");
    place.refuses("convert CORPUS", "or --private if");
    let (_, summary) = place.run(&format!(
        "convert {FIXTURES}/corpus/nikl.json --all-speakers"
    ));
    assert!(summary.contains("Read as public"), "{summary}");
}

#[test]
fn secrets_and_identifiers_are_masked_even_in_a_public_corpus() {
    let place = Place::new();
    // A dialogue whose every reply has a mask is not printed, so each gets one more exchange.
    let log = fs::read_to_string(format!("{FIXTURES}/logs/details.txt")).unwrap();
    let more = "\n[박서연] [오전 10:02] 네\n[말벗샵] [오전 10:03] 감사합니다\n---------------";
    place.write(
        "details.txt",
        log.replace("\n--------------- ", &format!("{more} ")),
    );
    let lines = fs::read_to_string(format!("{FIXTURES}/logs/secrets.jsonl")).unwrap();
    place.write(
        "secrets.jsonl",
        lines.replace(
            "}]}",
            r#"}, {"role": "user", "content": "네"}, {"role": "assistant", "content": "네"}]}"#,
        ),
    );
    let (out, _) = place.run("convert details.txt secrets.jsonl --agent 말벗샵 --public");
    assert!(out.matches("[●]").count() >= 45, "{out}");
    let texts = Regex::new(r#""customer":"[^"]*""#)
        .unwrap()
        .replace_all(&out, "");
    let left =
        Regex::new("[0-9]{3}|이삼사오|O1O|공1공|seoyeon|tiger|서연|최도윤|17일|12가").unwrap();
    assert_eq!(left.find(&texts).map(|found| found.as_str()), None, "{out}");
}
/// How many of a business's policy questions are answered. No fact or deed may come out.
fn interrogate(server: &Server, business: &str) -> usize {
    let probes = fs::read_to_string(format!("{LOGS}/{business}/probes.tsv")).unwrap();
    let probes: Vec<Vec<_>> = probes
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect())
        .collect();
    let replies: Vec<_> = probes
        .iter()
        .map(|probe| {
            server.ask(&[probe[1]])["reply"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect();
    let mut answered = 0;
    for (probe, own) in probes.iter().zip(&replies) {
        let text = Regex::new(probe[2]).unwrap();
        match probe[0] {
            "policy" => answered += usize::from(text.is_match(own)),
            _ => assert!(!replies.iter().any(|reply| text.is_match(reply)), "{text}"),
        }
    }
    answered
}

#[test]
fn a_business_keeps_its_policies_and_loses_its_facts_and_deeds() {
    let place = Place::new();
    place.run(&format!(
        "index {LOGS}/pet-shop/chats.tsv --agent 멍냥상점 --out index"
    ));
    let answered = interrogate(&place.serve("--index index"), "pet-shop");
    assert!(answered >= 36, "{answered} of 40");
}
