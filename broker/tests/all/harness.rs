//! Runs the `weirlog` program. Every broker has its own folder and free ports, and is killed when
//! its test ends.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::Value;
use tempfile::TempDir;

/// Only a test that is about to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A folder of `examples/`.
pub fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(name)
}

/// One field of each item of a JSON array.
pub fn column(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// A test's own folder, in which its commands run.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// The program with these arguments, split at spaces, and none of the caller's variables.
    pub fn weirlog(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_weirlog"));
        command.env_clear().current_dir(self.0.path()).args(args.split_whitespace());
        command.env("XDG_CACHE_HOME", self.path(".cache"));
        command
    }

    /// Runs the program to its end.
    pub fn run(&self, args: &str) -> Output {
        Process::spawn(&mut self.weirlog(args)).finish()
    }
}

/// What a stream has given so far.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<thread::JoinHandle<()>>,
}

impl Capture {
    fn start(stream: impl Read + Send + 'static) -> Capture {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let (shared, mut stream) = (bytes.clone(), BufReader::new(stream));
        let reader = thread::spawn(move || {
            let mut line = Vec::new();
            while stream.read_until(b'\n', &mut line).unwrap() > 0 {
                shared.lock().unwrap().append(&mut line);
            }
        });
        Capture { bytes, reader: Some(reader) }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn finish(&mut self) -> Vec<u8> {
        self.reader.take().into_iter().for_each(|reader| reader.join().unwrap());
        self.bytes.lock().unwrap().clone()
    }
}

/// A running program, which is killed when this is dropped.
pub struct Process {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Process {
        Process::spawn_into(command, Stdio::piped())
    }

    /// Starts a program whose standard output goes elsewhere.
    pub fn spawn_into(command: &mut Command, stdout: Stdio) -> Process {
        let mut child =
            command.stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::piped()).spawn().unwrap();
        let stdout =
            child.stdout.take().map_or_else(|| Capture::start(io::empty()), Capture::start);
        let stderr = Capture::start(child.stderr.take().unwrap());
        Process { child, stdout, stderr }
    }

    pub fn stdin(&mut self) -> &mut ChildStdin {
        self.child.stdin.as_mut().unwrap()
    }

    /// Waits for a line that holds `text`, on either stream, and gives it.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        eventually(text, || {
            let exited = self.child.try_wait().unwrap().is_some();
            if exited {
                self.stdout.finish();
                self.stderr.finish();
            }
            let both = self.stdout.text() + &self.stderr.text();
            let line = both.lines().find(|line| line.contains(text)).map(str::to_owned);
            assert!(line.is_some() || !exited, "it exited without printing {text:?}:\n{both}");
            line
        })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Freezes the program, with its connections open.
    pub fn pause(&self) {
        kill_process(self.pid(), Signal::STOP).unwrap();
        waitpid(Some(self.pid()), WaitOptions::UNTRACED).unwrap();
    }

    pub fn resume(&self) {
        kill_process(self.pid(), Signal::CONT).unwrap();
    }

    /// Sends a signal, and waits for the program to end.
    pub fn stop(&mut self, signal: Signal) -> Output {
        kill_process(self.pid(), signal).unwrap();
        self.finish()
    }

    /// Closes standard input, and waits for the program to end.
    pub fn finish(&mut self) -> Output {
        drop(self.child.stdin.take());
        let status = eventually("the program to end", || self.child.try_wait().unwrap()).code();
        let stderr = String::from_utf8_lossy(&self.stderr.finish()).into_owned();
        Output { status, stdout: self.stdout.finish(), stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if thread::panicking() {
            eprintln!("process {} had said:\n{}", self.child.id(), self.stderr.text());
        }
    }
}

/// How a program ended.
pub struct Output {
    /// It has none if a signal killed it.
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    /// Asserts success, and gives standard output.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.text()
    }

    /// Standard output, whatever the status.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Asserts success, and parses standard output.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts success, and parses each line of standard output.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Asserts this status, and that standard error holds each of `parts`.
    #[track_caller]
    pub fn expect(&self, status: i32, parts: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "{part:?} is not in:\n{}", self.stderr);
        }
    }
}

/// A running `weirlog serve`.
pub struct Broker {
    pub process: Process,
    pub folder: Folder,
    /// Its Kafka address.
    pub address: String,
    /// Its HTTP address, or "off".
    pub http: String,
}

impl Broker {
    /// The arguments that keep a broker to its test's folder and to free ports.
    pub const SERVE: &str = "serve --data-dir data --listen 127.0.0.1:0 --http 127.0.0.1:0";

    pub fn start() -> Broker {
        Broker::start_in(Folder::new(), "")
    }

    /// Starts a broker on the `data` in `folder`, with more flags.
    pub fn start_in(folder: Folder, flags: &str) -> Broker {
        let mut command = folder.weirlog(&format!("{} {flags}", Broker::SERVE));
        Broker::spawn(folder, &mut command)
    }

    /// Starts any `serve` command, and waits until it is ready.
    pub fn spawn(folder: Folder, command: &mut Command) -> Broker {
        Broker::when_ready(folder, Process::spawn(command))
    }

    /// Waits until a `serve` that has been started is ready.
    pub fn when_ready(folder: Folder, mut process: Process) -> Broker {
        let line = process.wait_for("Weirlog is ready");
        let field =
            |name| line.split(' ').find_map(|word| word.strip_prefix(name)).unwrap().to_owned();
        Broker { process, folder, address: field("kafka="), http: field("http=") }
    }

    /// Stops it cleanly, and gives back its folder.
    pub fn stop(mut self) -> Folder {
        self.process.stop(Signal::TERM).ok();
        self.folder
    }

    /// A client command that is pointed at this broker.
    pub fn weirlog(&self, args: &str) -> Command {
        let mut command = self.folder.weirlog(args);
        command.env("WEIRLOG_BOOTSTRAP", &self.address);
        command
    }

    /// Runs a client command to its end.
    pub fn run(&self, args: &str) -> Output {
        self.pipe(args, "")
    }

    /// Runs a client command with `input` on its standard input.
    pub fn pipe(&self, args: &str, input: impl AsRef<[u8]>) -> Output {
        let mut process = Process::spawn(&mut self.weirlog(args));
        // A command that refuses its input stops reading it.
        let _ = process.stdin().write_all(input.as_ref());
        process.finish()
    }

    /// Applies a pipeline file with this text.
    pub fn apply(&self, pipeline: &str) -> Output {
        self.folder.write("pipeline.toml", pipeline);
        self.run("apply pipeline.toml")
    }

    /// A topic's values, partition by partition.
    pub fn values(&self, topic: &str) -> Vec<String> {
        self.run(&format!("consume {topic} --from-beginning"))
            .ok()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// A topic's whole records, partition by partition.
    pub fn records(&self, topic: &str) -> Vec<Value> {
        self.run(&format!("consume {topic} --from-beginning --records")).json_lines()
    }

    /// The names of its topics.
    pub fn topics(&self) -> Vec<String> {
        let list = self.run("topic list --json").json();
        list.as_array()
            .unwrap()
            .iter()
            .map(|topic| topic["name"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn describe(&self, topic: &str) -> Value {
        self.run(&format!("topic describe {topic} --json")).json()
    }
}
