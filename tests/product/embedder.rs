//! The built-in embedder, and `train --arch sbert`.

use crate::common::Place;
use malbeot::model::{EMBEDDER, Runtime, load_embedder};

#[test]
fn nothing_but_fine_tuning_kobart_needs_the_hub() {
    let place = Place::new();
    place.write("faq.csv", "질문,답변\n배송비는 얼마인가요?,무료입니다.\n");
    for line in [
        "index --faq faq.csv --out faq",
        "chat --index faq",
        "train CORPUS --public --base starter --steps 1 --holdout 0 --out model",
    ] {
        let output = place
            .command(line)
            .env("HF_HOME", place.path("hub"))
            .env("HF_ENDPOINT", "http://127.0.0.1:1")
            .env("MALBEOT_CACHE", place.path("cache"))
            .output()
            .unwrap();
        assert!(
            output.status.success() && !place.path("hub").exists(),
            "{line}: {output:?}"
        );
    }
}

#[test]
fn an_embedder_learns_what_its_groups_say() {
    #[derive(clap::Parser)]
    struct Flags {
        #[command(flatten)]
        runtime: Runtime,
    }
    let place = Place::new();
    place.write(
        "groups.csv",
        "group,text\n1,파랑 버튼\n1,환불 신청\n2,빨강 버튼\n2,배송 조회\n",
    );
    place.run(
        "train groups.csv --arch sbert --steps 30 --holdout 0 --learning-rate 1e-4 --out embedder",
    );
    let runtime = <Flags as clap::Parser>::parse_from(["", "--threads", "1"]).runtime;
    let prefers_its_group = |name: &str| {
        let vectors = load_embedder(name, &runtime)
            .unwrap()
            .embed(&["파랑 버튼", "환불 신청", "빨강 버튼"])
            .unwrap();
        let cosine = |other: usize| -> f32 {
            vectors[0]
                .iter()
                .zip(&vectors[other])
                .map(|(a, b)| a * b)
                .sum()
        };
        cosine(1) > cosine(2)
    };
    assert!(
        !prefers_its_group(EMBEDDER) && prefers_its_group(place.path("embedder").to_str().unwrap())
    );
    place.write("faq.csv", "질문,답변\n환불 신청,마이페이지\n");
    place.run("index --faq faq.csv --embedder embedder --out faq");
    place.write("scores.csv", "a,b,score\n가,나,많이\n");
    place.refuses("train scores.csv --arch sbert --out other", "많이");
}
