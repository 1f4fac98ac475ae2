//! A server that is a child process of ours.
//!
//! rmcp's own transport passes over whatever it cannot read, without end and in silence. This one
//! bounds it and remembers it, so that a caller can be told why no answer comes.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{ChildStderr, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedWriteHalf, pipe};

use crate::connect::names::one_line;
use crate::connect::process::{Process, ProcessGroup, Tail};

/// The most that a server may write between two answers, the second of them included.
const MAX_ANSWER_BYTES: u64 = 16 << 20;
/// The most lines that are no answer between two answers, unless they are notifications.
const MAX_STRAY_LINES: usize = 10_000;
const KEPT_STDERR: usize = 16 << 10;
const QUOTED_CHARACTERS: usize = 200;
/// How long a server has to end by itself once its stdin is closed.
const EXIT_GRACE: Duration = Duration::from_millis(500);

/// What the transport has seen of a server.
#[derive(Default)]
pub struct Conduct {
    /// The first line since its last answer that was no message, and when it came.
    pub nonsense: Option<(String, Instant)>,
    pub has_flooded: bool,
}

pub struct Child {
    process: Mutex<Process>,
    pub group: ProcessGroup,
    pub stderr: Arc<Mutex<Tail>>,
    pub conduct: Arc<Mutex<Conduct>>,
}

/// The ends of a child's pipes, until a runtime takes them over.
pub struct Pipes {
    stdin: UnixStream,
    stdout: std::process::ChildStdout,
    conduct: Arc<Mutex<Conduct>>,
}

impl Child {
    pub fn start(mut command: Command) -> io::Result<(Self, Pipes)> {
        let group = ProcessGroup::new()?;
        group.enrol(&mut command);
        // A socket can be shut down, where a pipe stays open for as long as a child of `fork` holds it.
        let (stdin, servers_end) = UnixStream::pair()?;
        command.stdin(OwnedFd::from(servers_end));
        let mut process = Process(command.spawn()?);
        let (Some(stdout), Some(stderr)) = (process.0.stdout.take(), process.0.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let child = Self {
            process: Mutex::new(process),
            group,
            stderr: Arc::new(Mutex::new(Tail::new(KEPT_STDERR))),
            conduct: Arc::default(),
        };
        let tail = child.stderr.clone();
        std::thread::Builder::new().spawn(move || keep_tail(stderr, &tail))?;
        let pipes = Pipes {
            stdin,
            stdout,
            conduct: child.conduct.clone(),
        };
        Ok((child, pipes))
    }

    pub fn exit_status(&self) -> Option<std::process::ExitStatus> {
        self.process.lock().0.try_wait().ok().flatten()
    }

    /// Gives a server whose stdin has been closed a moment to save its work.
    pub fn await_exit(&self) {
        let deadline = Instant::now() + EXIT_GRACE;
        while self.exit_status().is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn keep_tail(mut stderr: ChildStderr, tail: &Mutex<Tail>) {
    let mut buffer = [0; 1 << 13];
    while let Ok(count @ 1..) = stderr.read(&mut buffer) {
        tail.lock().push(&buffer[..count]);
    }
}

pub struct Stdio {
    stdin: Arc<tokio::sync::Mutex<Option<OwnedWriteHalf>>>,
    stdout: BufReader<pipe::Receiver>,
    /// It lies here because `receive` may be dropped in the middle of a line.
    line: Vec<u8>,
    bytes_since_answer: u64,
    strays_since_answer: usize,
    conduct: Arc<Mutex<Conduct>>,
}

impl Pipes {
    /// It must be called on the runtime.
    pub fn into_transport(self) -> io::Result<Stdio> {
        self.stdin.set_nonblocking(true)?;
        // This half shuts the socket down when it is dropped.
        let (_, stdin) = tokio::net::UnixStream::from_std(self.stdin)?.into_split();
        Ok(Stdio {
            stdin: Arc::new(Some(stdin).into()),
            stdout: BufReader::new(pipe::Receiver::from_owned_fd(self.stdout.into())?),
            line: Vec::new(),
            bytes_since_answer: 0,
            strays_since_answer: 0,
            conduct: self.conduct,
        })
    }
}

impl Stdio {
    /// The next line, unless the server has closed its stdout or has flooded it.
    async fn next_line(&mut self) -> Option<Vec<u8>> {
        let written = self.bytes_since_answer + self.line.len() as u64;
        let mut allowed = (&mut self.stdout).take(MAX_ANSWER_BYTES.saturating_sub(written));
        allowed.read_until(b'\n', &mut self.line).await.ok()?;
        let is_whole = self.line.ends_with(b"\n");
        if (!is_whole && allowed.limit() == 0) || self.strays_since_answer > MAX_STRAY_LINES {
            self.conduct.lock().has_flooded = true;
            return None;
        }
        self.bytes_since_answer += self.line.len() as u64;
        is_whole.then(|| std::mem::take(&mut self.line))
    }

    fn note_nonsense(&mut self, line: &[u8]) {
        self.strays_since_answer += 1;
        let mut conduct = self.conduct.lock();
        if conduct.nonsense.is_none() && !line.trim_ascii().is_empty() {
            let quoted = one_line(&String::from_utf8_lossy(line), QUOTED_CHARACTERS);
            conduct.nonsense = Some((quoted, Instant::now()));
        }
    }
}

impl Transport<RoleClient> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let stdin = self.stdin.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            match &mut *stdin.lock().await {
                Some(stdin) => stdin.write_all(&line).await,
                None => Err(io::ErrorKind::BrokenPipe.into()),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            // Other connections share the thread, and a full buffer would never make this one wait.
            tokio::task::coop::consume_budget().await;
            let line = self.next_line().await?;
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            match serde_json::from_slice(json) {
                // We subscribe to nothing, and have nobody to show progress or logs to.
                Ok(JsonRpcMessage::Notification(_)) => {}
                Ok(request @ JsonRpcMessage::Request(_)) => {
                    self.strays_since_answer += 1;
                    return Some(request);
                }
                Ok(answer) => {
                    self.bytes_since_answer = 0;
                    self.strays_since_answer = 0;
                    self.conduct.lock().nonsense = None;
                    return Some(answer);
                }
                Err(_) => self.note_nonsense(&line),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.stdin.lock().await.take();
        Ok(())
    }
}
