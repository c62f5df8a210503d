//! `orchctl exec`, through a controller and an agent to a real process.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::fs::OFlags;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::harness::{
    Background, Cluster, Output, Signal, holds_for, http, is_alive, job, run, send, signal, wait_for, wait_some,
};

/// A cluster with one instance of `web`, and that instance's ID.
fn cluster_with_a_task() -> (Cluster, String) {
    let cluster = Cluster::start(1);
    let mut web = job("web", "service", 1, "exec sleep 600");
    web["spec"]["groups"][0]["tasks"][0]["env"] = serde_json::json!({"GREETING": "hello"});
    cluster.apply(web);
    let id = cluster.wait_running("web", 1).remove(0).metadata.name;
    (cluster, id)
}

fn shell(cluster: &Cluster, flags: &[&str], script: &str) -> Command {
    cluster.orchctl_command(&[&["exec", "job/web"], flags, &["--", "sh", "-c", script]].concat())
}

/// A process of the test's, killed when dropped.
struct Owned(Child);

impl Owned {
    fn code(&mut self) -> Option<i32> {
        wait_some("orchctl to end", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Waits until a command has written its pid to a file in the cluster's folder.
fn pid_in(cluster: &Cluster, file: &str) -> u32 {
    let file = cluster.dir().join(file).with_extension("pid");
    wait_some("the command to start", || fs::read_to_string(&file).ok()?.trim().parse().ok())
}

#[test]
fn exec_gives_the_commands_exit_code_and_both_streams_and_passes_any_bytes() {
    let (cluster, id) = cluster_with_a_task();
    let Output { code, stdout, stderr } = run(&mut shell(&cluster, &[], "echo $GREETING; echo oops >&2; exit 7"), "");
    assert_eq!((code, &*stdout, &*stderr), (7, "hello\n", "oops\n"));
    assert_eq!(run(&mut shell(&cluster, &[], "kill -KILL $$"), "").code, 137);
    assert_eq!(run(&mut shell(&cluster, &[], "cat"), "not without -i").ok(), "");
    let words = ["exec", &id[..8], "--task", "main", "--", "printf", "[%s]", "a b&c=+%", "", "${GREETING}", "-t"];
    assert_eq!(run(&mut cluster.orchctl_command(&words), "").ok(), "[a b&c=+%][][${GREETING}][-t]");

    // Far more than the buffers on the way hold, so that both directions must move at once.
    let (sent, received) = (cluster.dir().join("sent"), cluster.dir().join("received"));
    let bytes = (0..=255).cycle().take(65_537).collect::<Vec<u8>>().repeat(400);
    fs::write(&sent, &bytes).unwrap();
    let through = |script: &str| {
        let mut command = shell(&cluster, &["-i"], script);
        command.stdin(File::open(&sent).unwrap()).stdout(File::create(&received).unwrap());
        (Owned(command.spawn().unwrap()).code(), fs::read(&received).unwrap())
    };
    assert!(through("cat") == (Some(0), bytes.clone()), "the bytes changed on the way");
    assert!(through("head -c 1000000; exit 3") == (Some(3), bytes[..1_000_000].into()), "unread input lost output");

    let missing = cluster.orchctl("exec job/web -- no-such-program");
    assert!(missing.code != 0 && missing.stderr.contains("no-such-program"), "{missing:?}");
    let wrong = cluster.orchctl("exec job/web --task other -- true");
    assert!(wrong.code == 255 && wrong.stderr.contains("no task \"other\", only: main"), "{wrong:?}");
}

#[test]
fn the_command_ends_with_its_client_and_a_broken_connection_is_an_error() {
    let (cluster, _) = cluster_with_a_task();
    let sleeper = |file: &str| format!("echo $$ >{}/{file}.pid; exec sleep 600", cluster.dir().display());

    // The command reads nothing, so the writer is held up, and the client's end is queued behind its input.
    let mut client = Owned(shell(&cluster, &["-i"], &sleeper("deaf")).stdin(Stdio::piped()).spawn().unwrap());
    let (mut stdin, mebibytes) = (client.0.stdin.take().unwrap(), Arc::new(AtomicUsize::new(0)));
    let written = mebibytes.clone();
    let writer = std::thread::spawn(move || {
        while stdin.write_all(&vec![0; 1 << 20]).is_ok() && written.fetch_add(1, Ordering::Relaxed) < 200 {}
    });
    let command = pid_in(&cluster, "deaf");
    holds_for(3, "input waits for its reader", || mebibytes.load(Ordering::Relaxed) < 200);
    drop(client);
    wait_for("the command to end", || !is_alive(command));
    writer.join().unwrap();

    let (reader, writer) = std::io::pipe().unwrap();
    let mut unread = Owned(shell(&cluster, &[], "yes").stdout(writer).spawn().unwrap());
    drop(reader);
    assert_eq!(unread.code(), Some(141));

    for (daemon, complaint) in [(cluster.controller(), "cannot reach"), (cluster.agent("node-1"), "node node-1")] {
        let mut client = Background::start(&mut shell(&cluster, &[], &sleeper(&daemon.name)), "");
        let command = pid_in(&cluster, &daemon.name);
        daemon.kill();
        let ended = client.finish();
        assert!(ended.code == 255 && ended.stderr.contains(complaint), "{ended:?}");
        daemon.start();
        wait_for("the command to end", || !is_alive(command));
    }
}

#[test]
fn a_web_page_cannot_open_a_session() {
    let (cluster, id) = cluster_with_a_task();
    let touched = cluster.dir().join("touched");
    let controller = format!("{}/apis/orch.io/v1/namespaces/default/allocations/{id}/exec", cluster.url());
    for url in [controller, format!("{}/v1/allocations/{id}/exec", cluster.agent("node-1").url())] {
        let plain = || http().get(&url).query(&[("command", "touch"), ("command", touched.to_str().unwrap())]);
        let upgrade = |request: reqwest::blocking::RequestBuilder| {
            let request = request.header("Connection", "Upgrade").header("Upgrade", "websocket");
            request.header("Sec-WebSocket-Version", "13").header("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
        };
        for (name, value) in [("Origin", "http://example.com"), ("Origin", "null"), ("Host", "example.com")] {
            assert_eq!(send(upgrade(plain()).header(name, value)).code, 403, "{name}: {value} at {url}");
        }
        // An image's request has no Origin.
        assert_eq!(send(plain()).code, 400);
        assert_eq!(send(upgrade(http().get(&url))).body["message"], "name the command to run");
        let own = upgrade(http().get(&url).query(&[("command", "true")]));
        let own = own.header("Sec-WebSocket-Protocol", "v5.channel.k8s.io").send().unwrap();
        assert_eq!(own.status(), 101);
        assert_eq!(own.headers()["Sec-WebSocket-Protocol"], "v5.channel.k8s.io");
    }
    assert!(!touched.exists());
}

/// A pseudo-terminal, seen from the user's side.
struct Terminal {
    keyboard_and_screen: File,
    device: File,
    shown: String,
}

impl Terminal {
    fn open() -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&master).unwrap();
        unlockpt(&master).unwrap();
        rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK).unwrap();
        let path = ptsname(&master, []).unwrap().into_string().unwrap();
        let device = File::options().read(true).write(true).custom_flags(OFlags::NOCTTY.bits() as i32).open(path);
        Self { keyboard_and_screen: master.into(), device: device.unwrap(), shown: String::new() }
    }

    /// Runs `orchctl exec -it` with this as its controlling terminal, and waits until the command has started.
    fn exec(&mut self, cluster: &Cluster, script: &str) -> Owned {
        let mut command = Command::new("setsid");
        command.arg("--ctty").arg(cluster.binary("orchctl")).args(["--server", &cluster.url()]);
        command.args(["exec", "-it", "job/web", "--", "sh", "-c", &format!("echo started; {script}")]);
        let device = || self.device.try_clone().unwrap();
        let client = Owned(command.stdin(device()).stdout(device()).stderr(device()).spawn().unwrap());
        self.expect("started\r\n");
        assert!(self.is_raw());
        client
    }

    fn resize(&self, rows: u16, columns: u16) {
        tcsetwinsize(&self.device, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    fn press(&mut self, keys: &str) {
        self.keyboard_and_screen.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until `text` is shown, and forgets all up to its end.
    #[track_caller]
    fn expect(&mut self, text: &str) {
        let position = wait_some(&format!("{text:?} on the terminal"), || {
            let mut bytes = Vec::new();
            let _would_block = self.keyboard_and_screen.read_to_end(&mut bytes);
            print!("{}", String::from_utf8_lossy(&bytes));
            self.shown += &String::from_utf8_lossy(&bytes);
            self.shown.find(text)
        });
        self.shown.drain(..position + text.len());
    }

    fn is_raw(&self) -> bool {
        !tcgetattr(&self.device).unwrap().local_modes.intersects(LocalModes::ICANON | LocalModes::ECHO)
    }
}

#[test]
fn a_terminal_is_raw_follows_its_size_and_is_restored_however_the_session_ends() {
    let (cluster, _) = cluster_with_a_task();
    let mut terminal = Terminal::open();
    terminal.resize(30, 100);
    let script = "trap 'stty size' WINCH; trap 'exit 42' INT; stty size; read name; echo \"hi $name\"; \
                  while :; do sleep 0.1; done";
    let mut client = terminal.exec(&cluster, script);
    terminal.expect("30 100\r\n");
    terminal.press("adx\x7fa\r");
    terminal.expect("hi ada\r\n");
    terminal.resize(50, 132);
    terminal.expect("50 132\r\n");
    terminal.press("\x03");
    assert_eq!((client.code(), terminal.is_raw()), (Some(42), false));

    let mut client = terminal.exec(&cluster, "exec sleep 600");
    signal(client.0.id(), Signal::TERM);
    assert_eq!((client.code(), terminal.is_raw()), (Some(143), false));

    let mut client = terminal.exec(&cluster, "exec sleep 600");
    cluster.controller().kill();
    assert_eq!((client.code(), terminal.is_raw()), (Some(255), false));
    terminal.expect("the connection broke before the command ended\r\n");
}
