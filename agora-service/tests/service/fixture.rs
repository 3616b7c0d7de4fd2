//! Running `agora` in a folder of its own.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use url::Url;

pub(crate) const PATIENCE: Duration = Duration::from_mins(1);

/// A working directory, whose name needs quoting, in which shell commands find `agora`.
pub(crate) struct Desk(pub(crate) TempDir);

impl Desk {
    pub(crate) fn new() -> Self {
        Self(TempDir::with_prefix("it's a desk ").unwrap())
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        let folder = Path::new(env!("CARGO_BIN_EXE_agora")).parent().unwrap();
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", script]).current_dir(&self.0).stdin(Stdio::null());
        command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
        command.env("HOME", self.0.path());
        command
    }

    /// Runs `agora` with the settings that `agora router dev` or [`Desk::serve`] wrote.
    pub(crate) fn agora(&self, arguments: &str) -> Command {
        let settings =
            "for file in ./env router-dev/env; do if [ -f $file ]; then . $file; fi; done";
        self.shell(&format!("{settings}; exec agora {arguments}"))
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub(crate) fn text(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.agora(arguments).output().unwrap();
        assert!(status.success(), "{arguments}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap().trim_end().to_owned()
    }

    #[track_caller]
    pub(crate) fn succeed(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(arguments)).unwrap()
    }

    /// Starts `agora serve` on `port`, or on any for 0, and makes it the relay that commands use.
    pub(crate) fn serve(&self, port: u16, arguments: &str) -> (Process, Url) {
        let listen = format!("--listen 127.0.0.1:{port} --log-format json");
        let relay = Process::start(self.agora(&format!("serve {listen} {arguments}")));
        let ready: Value =
            serde_json::from_str(&relay.stderr.wait_for("the relay is ready")).unwrap();
        let url: Url = ready["url"].as_str().unwrap().parse().unwrap();
        self.write("env", format!("export AGORA_RELAY={url}"));
        (relay, url)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    pub(crate) fn fail(&self, arguments: &str, cause: &str) {
        let Output { status, stderr, .. } = self.agora(arguments).output().unwrap();
        let stderr = String::from_utf8_lossy(&stderr);
        assert!(!status.success() && stderr.contains(cause), "{arguments}: {stderr}");
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }
}

pub(crate) struct Lines(mpsc::Receiver<String>);

impl Lines {
    pub(crate) fn of(pipe: impl Read + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(pipe).lines().try_for_each(|line| sender.send(line.unwrap()))
        });
        Self(receiver)
    }

    pub(crate) fn next(&self) -> String {
        self.0.recv_timeout(PATIENCE).unwrap()
    }

    /// The next line that contains `text`.
    pub(crate) fn wait_for(&self, text: &str) -> String {
        let mut passed = Vec::new();
        while let Ok(line) = self.0.recv_timeout(PATIENCE) {
            if line.contains(text) {
                return line;
            }
            passed.push(line);
        }
        panic!("no line has {text:?}: {passed:#?}");
    }
}

/// A child that is killed when dropped.
pub(crate) struct Process {
    pub(crate) child: Child,
    pub(crate) stdout: Lines,
    pub(crate) stderr: Lines,
}

impl Process {
    pub(crate) fn start(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Self { child, stdout: Lines::of(stdout), stderr: Lines::of(stderr) }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub(crate) fn unused_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The status and the body, joined by a space.
pub(crate) fn http(port: u16, method_and_target: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    write!(stream, "{method_and_target} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")?;
    let response = io::read_to_string(stream)?;
    let (head, body) = response.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(format!("{} {body}", &head[9..12]))
}
