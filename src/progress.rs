//! Progress on standard error: a bar on a terminal, and a line now and then in a log.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle, TermLike};
use std::{
    io::{self, IsTerminal},
    sync::Mutex,
    time::{Duration, Instant},
};

pub fn count(label: &str, total: usize) -> ProgressBar {
    bar(label, total as u64, "{human_pos}/{human_len}")
}

pub fn bytes(label: &str, total: u64) -> ProgressBar {
    tracing::info!("{label} ({})", indicatif::DecimalBytes(total));
    bar(label, total, "{decimal_bytes}/{decimal_total_bytes}")
}

fn bar(label: &str, total: u64, amount: &str) -> ProgressBar {
    let (target, picture) = match io::stderr().is_terminal() {
        true => (ProgressDrawTarget::stderr(), " {wide_bar}"),
        false => (
            ProgressDrawTarget::term_like_with_hz(Box::new(Lines(Instant::now().into())), 1),
            "",
        ),
    };
    let style = ProgressStyle::with_template(&format!(
        "{{prefix}}{picture} {amount}, {{eta}} left {{msg}}"
    ));
    let bar = ProgressBar::with_draw_target(Some(total), target).with_prefix(label.to_owned());
    bar.with_style(style.expect("a valid template"))
        .with_finish(ProgressFinish::AndClear)
}

/// Prints what a bar would draw, once in a while. Holds the time of the last line.
#[derive(Debug)]
struct Lines(Mutex<Instant>);

macro_rules! ignored {
    ($($method:ident($($argument:ty)?)),*) => {$(
        fn $method(&self $(, _: $argument)?) -> io::Result<()> {
            Ok(())
        }
    )*};
}

impl TermLike for Lines {
    fn width(&self) -> u16 {
        200
    }

    fn write_str(&self, line: &str) -> io::Result<()> {
        if let Ok(mut last) = self.0.lock()
            && last.elapsed() >= Duration::from_secs(15)
            && !line.trim().is_empty()
        {
            tracing::info!("{}", line.trim());
            *last = Instant::now();
        }
        Ok(())
    }

    ignored!(
        move_cursor_up(usize),
        move_cursor_down(usize),
        move_cursor_right(usize),
        move_cursor_left(usize)
    );
    ignored!(write_line(&str), clear_line(), flush());
}
