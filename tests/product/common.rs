//! Runs commands and servers.

use serde_json::{Value, json};
use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Arc, LazyLock, Mutex},
    thread,
    time::Duration,
};
use tempfile::TempDir;

pub const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/index/starter/casual.jsonl");

/// Three businesses' chats, each with questions that a new customer might ask.
pub const LOGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/bench/logs");
pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// A folder to run commands in.
pub struct Place(TempDir);

impl Place {
    pub fn new() -> Self {
        // One test fetches the embedder and builds the starter's index while the others wait.
        static READY: LazyLock<bool> = LazyLock::new(|| {
            Place(TempDir::new().unwrap())
                .command("chat")
                .status()
                .unwrap()
                .success()
        });
        assert!(*READY);
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// As native JSON Lines. The user opens each dialogue.
    pub fn write_dialogues<T: AsRef<str>>(&self, name: &str, dialogues: &[impl AsRef<[T]>]) {
        let lines = dialogues.iter().map(|texts| {
            let turns = ["user", "assistant"].iter().cycle().zip(texts.as_ref());
            let messages: Vec<_> = turns
                .map(|(role, text)| json!({"role": role, "content": text.as_ref()}))
                .collect();
            json!({"messages": messages}).to_string() + "\n"
        });
        self.write(name, lines.collect::<String>());
    }

    /// `CORPUS` stands for a file of the starter's corpus.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_malbeot"));
        let words = line
            .split_whitespace()
            .map(|word| if word == "CORPUS" { CORPUS } else { word });
        // Tests run side by side, and threads that spin would fight over the cores.
        command
            .args(words)
            .current_dir(self.0.path())
            .env("MALBEOT_THREADS", "1")
            .stdin(Stdio::null());
        command
    }

    /// The standard output and error of a command that must succeed.
    pub fn run(&self, line: &str) -> (String, String) {
        let output = self.command(line).output().unwrap();
        let [out, log] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{line}: {log}");
        (out, log)
    }

    /// Asserts that a command fails with one line that holds `cause`.
    pub fn refuses(&self, line: &str, cause: &str) {
        refuses(&mut self.command(line), cause);
    }

    pub fn serve(&self, flags: &str) -> Server {
        let mut child = self
            .command(&format!("serve --listen 127.0.0.1:0 {flags}"))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let mut server = Server {
            child,
            address: String::new(),
            log: Arc::default(),
        };
        let listening = lines
            .by_ref()
            .inspect(|line| eprintln!("{line}"))
            .find(|line| line.contains("listening on"))
            .expect("a server");
        server.address = listening
            .split("http://")
            .nth(1)
            .unwrap()
            .split(' ')
            .next()
            .unwrap()
            .into();
        let log = server.log.clone();
        thread::spawn(move || lines.for_each(|line| *log.lock().unwrap() += &(line + "\n")));
        server
    }
}

pub fn refuses(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    let last = log.lines().last().unwrap_or_default();
    assert_eq!(output.status.code(), Some(1), "{log}");
    assert!(
        last.starts_with("error: ") && last.contains(cause) && !log.contains("panicked"),
        "{log}"
    );
}

pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}

pub fn wait_until(mut done: impl FnMut() -> bool) {
    assert!((0..30_000).any(|_| {
        thread::sleep(Duration::from_millis(4));
        done()
    }));
}

/// Whether any file under `folder` holds `text`.
pub fn mentions(folder: &Path, text: &str) -> bool {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file());
    let finder = aho_corasick::AhoCorasick::new([text]).unwrap();
    files
        .into_iter()
        .any(|file| finder.is_match(&fs::read(file.path()).unwrap()))
}

pub struct Server {
    pub child: Child,
    pub address: String,
    pub log: Arc<Mutex<String>>,
}

impl Server {
    pub fn request(&self, method: &str, route: &str) -> reqwest::blocking::RequestBuilder {
        static CLIENT: LazyLock<reqwest::blocking::Client> = LazyLock::new(|| {
            reqwest::blocking::Client::builder()
                .no_proxy()
                .timeout(None)
                .build()
                .unwrap()
        });
        CLIENT.request(
            method.parse().unwrap(),
            format!("http://{}{route}", self.address),
        )
    }

    pub fn get(&self, route: &str) -> String {
        self.request("GET", route).send().unwrap().text().unwrap()
    }

    pub fn post(&self, route: &str, body: impl ToString) -> (u16, Value) {
        let response = self
            .request("POST", route)
            .body(body.to_string())
            .send()
            .unwrap();
        (response.status().as_u16(), response.json().unwrap())
    }

    pub fn reply(&self, body: Value) -> Value {
        let (status, answer) = self.post("/reply", body);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    pub fn ask(&self, history: &[&str]) -> Value {
        self.reply(json!({"history": history}))
    }

    pub fn metric(&self, series: &str) -> f64 {
        self.get("/metrics")
            .lines()
            .find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
            .unwrap_or(0.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
