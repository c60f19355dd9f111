//! The training report: one HTML page with no script and no outside asset.

use crate::{
    corpus::Summary,
    eval::{Evaluation, Sample},
    model::Manifest,
    train::checkpoint::{LossAt, Progress},
};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = "
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1rem 0; width: 100% }
th, td { border-bottom: 1px solid #8885; padding: .3rem .5rem; text-align: left; vertical-align: top }
.scores { font-size: 13px; font-variant-numeric: tabular-nums; white-space: nowrap; overflow-x: auto }
.scores :is(th, td):not(:first-child) { text-align: right }
pre { white-space: pre-wrap } svg { width: 100%; max-width: 46rem } svg text { fill: currentColor; font-size: 12px }
";
const TRAINING_COLOUR: &str = "#3b82f6";
const HELD_OUT_COLOUR: &str = "#ea580c";

/// The macro escapes every value, so the corpus's text stays text.
pub fn page(
    summary: &Summary,
    manifest: &Manifest,
    progress: &Progress,
    evaluation: Option<&Evaluation>,
    samples: &[Sample],
) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "malbeot training report" }
            style { (PreEscaped(STYLE)) }
            h1 { "Training report" }
            h2 { "Corpus" }
            pre { (summary) }
            h2 { "Loss" }
            (curve(progress))
            @if let Some(LossAt { step, loss }) = progress.best_validation() {
                p { "The weights kept are those of step " (step) ", where the held-out loss was lowest: " (format!("{loss:.3}")) "." }
            }
            h2 { "Scores" }
            @match evaluation {
                Some(evaluation) => (scores(evaluation)),
                None => p { "No dialogue was held out, so there are no scores, and the samples below are of histories that the model has seen." },
            }
            h2 { "Samples" }
            table lang="ko" {
                tr { th { "History" } th { "Reference" } th { "Reply" } th { "True reply" } }
                @for sample in samples {
                    tr {
                        td { @if sample.history.is_empty() { i { "(a customer's words are not shown)" } } @for turn in &sample.history { div { "– " (turn) } } }
                        td { (sample.reference.as_deref().unwrap_or("(none)")) }
                        td { b { (sample.reply) } }
                        td { (sample.truth) }
                    }
                }
            }
            h2 { "Settings" }
            table { @for (name, value) in manifest.training.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
                tr { th { (name) } td { (value.as_str().map_or(value.to_string(), String::from)) } }
            } }
        }
    };
    page.into_string()
}

fn scores(evaluation: &Evaluation) -> Markup {
    html! {
        p { "On " (evaluation.dialogues) " held-out dialogues; ± is half of a 95% bootstrap interval. " code { "malbeot eval" } " adds scores by morpheme." }
        @for section in evaluation.sections() {
            p { b { (section.title) } " (" (section.replies) " replies)" }
            @for table in &section.tables {
                div.scores { table { @for (at, line) in table.cells().iter().enumerate() {
                    tr { @for cell in line { @if at == 0 { th { (cell) } } @else { td { (cell) } } } }
                } } }
            }
        }
    }
}

fn curve(progress: &Progress) -> Markup {
    let steps = progress.losses.len().max(1);
    let run = steps.div_ceil(150);
    let means = progress.losses.chunks(run).enumerate();
    let training: Vec<_> = means
        .map(|(at, losses)| LossAt {
            step: at * run + losses.len(),
            loss: losses.iter().sum::<f32>() / losses.len() as f32,
        })
        .collect();
    let top = training
        .iter()
        .chain(&progress.validations)
        .fold(1e-3f32, |top, point| top.max(point.loss));
    let place = |&LossAt { step, loss }: &LossAt| {
        (
            50.0 + 650.0 * step as f32 / steps as f32,
            250.0 - 225.0 * loss / top,
        )
    };
    let line = |points: &[LossAt]| {
        points
            .iter()
            .map(place)
            .map(|(x, y)| format!("{x:.1},{y:.1} "))
            .collect::<String>()
    };
    html! {
        svg viewBox="0 0 720 280" role="img" aria-label="Loss by step" {
            @for loss in [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| share * top) {
                @let (_, y) = place(&LossAt { step: 0, loss });
                line x1="50" x2="700" y1=(y) y2=(y) stroke="#8885" {}
                text x="44" y=(y + 4.0) text-anchor="end" { (format!("{loss:.2}")) }
            }
            text x="50" y="270" { "0" }
            text x="700" y="270" text-anchor="end" { (steps) " steps" }
            @for (points, colour, name, x) in [(&training, TRAINING_COLOUR, "training", 540), (&progress.validations, HELD_OUT_COLOUR, "held out", 630)] {
                polyline points=(line(points)) fill="none" stroke=(colour) stroke-width="2" {}
                circle cx=(x) cy="10" r="4" fill=(colour) {}
                text x=(x + 8) y="14" { (name) }
            }
            @for (x, y) in progress.validations.iter().map(place) { circle cx=(x) cy=(y) r="4" fill=(HELD_OUT_COLOUR) {} }
        }
    }
}
