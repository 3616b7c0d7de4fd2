//! A coordinator and its workers, through the failures of both servers.

use std::net::TcpListener;

use super::*;
use crate::chores::example;

const MANUAL: &str = include_str!("../../../../docs/router-calls.md");

/// Says who asked what, and notes each run in `runs`.
const WORK: &str = r#"'read -r job; echo "$job" >>runs; echo "$CALL_FROM $job"'"#;

/// A Registry and a Router that can be killed apart, for alice, bob and carol.
struct Site {
    desk: Desk,
    ports: [u16; 2],
    metrics: [u16; 2],
}

impl Site {
    fn start() -> (Self, Process, Process) {
        let [ports, metrics] = [(); 2].map(|()| [unused_port(), unused_port()]);
        let site = Self { desk: Desk::new(), ports, metrics };
        site.desk.write("token", "0123456789abcdef");
        let registry = site.registry("data");
        let key = site.desk.text("registry public-key --data-dir data");
        let settings = format!(
            "export SHARNESS_ROUTER_PORT={0} SHARNESS_ROUTER_ORIGIN=http://127.0.0.1:{0} \
             SHARNESS_ROUTER_REGISTRY_ORIGIN=http://127.0.0.1:{1} \
             SHARNESS_ROUTER_METRICS_LISTEN=127.0.0.1:{2} SHARNESS_ADMISSION_TOKEN_FILE=token \
             SHARNESS_ROUTER_REGISTRY_SIGNER_PUBLIC_KEY='{key}' XDG_CACHE_HOME=\"$PWD/cache\"",
            ports[0], ports[1], metrics[0],
        );
        site.desk.write("env", settings);
        for name in ["alice", "bob", "carol"] {
            site.desk.succeed(&format!("registry register {name}"));
        }
        let router = site.router();
        (site, registry, router)
    }

    fn registry(&self, data_dir: &str) -> Process {
        let registry = Process::start(self.desk.agora(&format!(
            "registry serve --listen 127.0.0.1:{} --metrics-listen 127.0.0.1:{} \
             --data-dir {data_dir} --admission-token-file token",
            self.ports[1], self.metrics[1],
        )));
        registry.stderr.wait_for("the Registry is listening");
        registry
    }

    fn router(&self) -> Process {
        let router = Process::start(self.desk.agora("router serve"));
        router.stderr.wait_for("the Router is listening");
        router
    }

    fn listen(&self, arguments: &str) -> Process {
        let listen = Process::start(self.desk.agora(&format!("router listen {arguments}")));
        listen.stderr.wait_for("listening as");
        listen
    }
}

#[test]
fn the_manuals_first_calls_outlast_a_kill_of_both_servers() {
    let desk = Desk::new();
    let lines: Vec<_> = example(MANUAL, "A coordinator and two workers", "sh").lines().collect();
    let ["agora router dev", settings, register, upper, counter, shout, count] =
        lines.iter().map(|line| line.split('#').next().unwrap().trim()).collect::<Vec<_>>()[..]
    else {
        panic!("{lines:?}")
    };
    let terminal = |line: &str| Process::start(desk.shell(&format!("{settings}; exec {line}")));
    let (dev, ports) = desk.dev([0, 0]);
    assert!(desk.shell(&format!("{settings}; {register}")).output().unwrap().status.success());
    let workers = [upper, counter].map(terminal);
    for worker in &workers {
        worker.stderr.wait_for("listening as");
    }

    // No card of the coordinator is kept yet, and its first look-up is cut off.
    drop(dev);
    let dying = TcpListener::bind(("127.0.0.1", ports[1])).unwrap();
    let waiting = terminal(count);
    drop((dying.accept().unwrap(), dying));
    let _dev = desk.dev(ports);
    assert_eq!(waiting.stdout.next().trim(), "3");
    assert_eq!(terminal(shout).stdout.next(), "RAIN UNTIL NOON");
}

#[test]
fn every_call_is_answered_and_run_once_through_three_kills_of_the_router() {
    let (site, _registry, mut router) = Site::start();
    let _workers = ["bob", "carol"].map(|name| site.listen(&format!("--as {name} --exec {WORK}")));
    for round in 0..3 {
        let calls = [("bob", 1), ("carol", 2), ("bob", 3), ("carol", 4)].map(|(worker, job)| {
            let call = format!("router call --as alice --to {worker} --timeout 2m {round}-{job}");
            (Process::start(site.desk.agora(&call)), format!("alice {round}-{job}"))
        });
        let [(first, expected), rest @ ..] = &calls;
        assert_eq!(first.stdout.next(), *expected);
        drop(router);
        router = site.router();
        for (call, expected) in rest {
            assert_eq!(call.stdout.next(), *expected);
        }
    }
    assert_eq!(fs::read_to_string(site.desk.path("runs")).unwrap().lines().count(), 12);
}

#[test]
fn a_worker_that_starts_before_the_router_waits_for_it() {
    let (site, _registry, router) = Site::start();
    drop(router);
    site.desk.fail("router listen --as bob", "cannot use the Router");
    let worker = Process::start(site.desk.agora(&format!("router listen --as bob --exec {WORK}")));
    worker.stderr.wait_for("trying again");
    let _router = site.router();
    assert_eq!(site.desk.text("router call --as alice --to bob early"), "alice early");
}

#[test]
fn a_call_that_gets_no_output_says_why() {
    let (site, _registry, router) = Site::start();
    let script =
        r"'read -r job; case $job in fail) exit 3;; *) while echo 0123456789; do :; done;; esac'";
    let _worker = site.listen(&format!("--as bob --from alice --exec {script}"));
    let desk = &site.desk;
    desk.fail(
        "router call --as alice --to bob fail",
        "bob failed: its command ended with exit status: 3",
    );
    desk.fail("router call --as alice --to bob ramble", "printed more than 196000 bytes");
    desk.fail("router call --as carol --to bob fail", "takes no calls from this agent");
    desk.fail(
        "router call --as alice --to carol --timeout 5s hi",
        "carol did not answer within 5s",
    );
    drop(router);
    desk.fail("router call --as alice --to bob --timeout 1s hi", "cannot use the Router");
}

#[test]
fn a_worker_that_is_stopped_kills_its_command_and_its_successor_answers() {
    let (site, _registry, _router) = Site::start();
    let stuck = site.listen("--as bob --exec 'echo started >&2; /bin/sleep 600'");
    let call = Process::start(site.desk.agora("router call --as alice --to bob --timeout 2m job"));
    stuck.stderr.wait_for("started");
    stuck.stop();
    let _successor = site.listen(&format!("--as bob --exec {WORK}"));
    assert_eq!(call.stdout.next(), "alice job");
}

#[test]
fn known_agents_go_on_without_the_registry_and_its_backup_takes_over() {
    let (site, registry, _router) = Site::start();
    let (desk, _worker) = (&site.desk, site.listen(&format!("--as bob --exec {WORK}")));
    assert_eq!(desk.text("router call --as alice --to bob before"), "alice before");
    desk.text("registry backup --data-dir data --out copy");
    desk.fail("registry backup --data-dir data --out copy", "exists already");
    let mode = desk.path("copy/registry.sqlite").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    let dave = desk.succeed("registry register dave")["agentId"].take();
    desk.succeed(&format!("router send --as alice --to {dave} 'not in the backup'"));

    drop(registry);
    assert_eq!(desk.text("router call --as alice --to bob during"), "alice during");
    desk.fail("router send --as alice --to carol unknown", "cannot use the Registry");
    desk.write("data/registry.sqlite", "");
    desk.fail(
        "registry serve --listen 127.0.0.1:0 --data-dir data --admission-token-file token",
        "is empty",
    );
    let _registry = site.registry("copy");
    desk.succeed("router send --as alice --to carol after");
    desk.fail(&format!("router send --as alice --to {dave} outdated"), "has no agent");
}

#[test]
fn a_stranger_does_not_hold_up_a_worker_while_the_registry_is_down() {
    let (site, registry, _router) = Site::start();
    let (desk, worker) = (&site.desk, site.listen(&format!("--as bob --exec {WORK}")));
    assert_eq!(desk.text("router call --as alice --to bob before"), "alice before");
    let elsewhere = |arguments: &str| {
        let script =
            format!(". ./env; XDG_CACHE_HOME=\"$PWD/other\" agora router send {arguments}");
        assert!(desk.shell(&script).output().unwrap().status.success());
    };
    // The Router and carol learn the cards, and the worker does not.
    elsewhere("--as bob --to alice hello");
    elsewhere("--as carol --to carol hello");
    drop(registry);
    elsewhere("--as carol --to bob hello");
    worker.stderr.wait_for("passing over");
    assert_eq!(desk.text("router call --as alice --to bob during"), "alice during");
}

#[test]
fn a_call_that_waited_past_its_deadline_is_not_started() {
    let (site, _registry, _router) = Site::start();
    let held = r#"'read -r job; echo "$job" >&2; until [ -e go ]; do sleep 0.05; done'"#;
    let (desk, worker) = (&site.desk, site.listen(&format!("--as bob --exec {held}")));
    let _first = Process::start(desk.agora("router call --as alice --to bob --timeout 2m first"));
    assert_eq!(worker.stderr.next(), "first");
    desk.fail("router call --as alice --to bob --timeout 2s late", "did not answer");
    std::thread::sleep(std::time::Duration::from_secs(2));
    desk.write("go", "");
    desk.text("router call --as alice --to bob last");
    assert_eq!(worker.stderr.next(), "last");
}

#[test]
fn a_listener_resumes_after_any_line_and_hears_of_a_restart() {
    let (site, _registry, router) = Site::start();
    let first = site.listen("--as bob --json --count 1 --since now");
    for text in ["one", "two", "three", "four"] {
        site.desk.succeed(&format!("router send --as alice --to bob {text}"));
    }
    let mut line: Value = first.stdout.next().parse().unwrap();
    for text in ["two", "three", "four"] {
        let resume = format!("router listen --as bob --json --count 1 --since {}", line["cursor"]);
        line = site.desk.succeed(&resume);
        assert_eq!(line["text"], text);
    }
    drop(router);
    let _router = site.router();
    site.listen(&format!("--as bob --since {}", line["cursor"])).stderr.wait_for("restart:");
    site.desk.fail("router listen --as bob --since plc_x", "a listener's cursor");
}

#[test]
fn metrics_are_on_ports_of_their_own() {
    let (site, _registry, _router) = Site::start();
    site.desk.succeed("router send --as alice --to bob hi");
    let [router, registry] = site.metrics.map(|port| http(port, "GET /metrics").unwrap());
    for (metrics, line) in [
        (&router, "agora_router_messages_total 1\n"),
        (&router, "agora_router_retained_messages_limit 4096\n"),
        (&router, "agora_router_responses_total{route=\"send\",status=\"200\"} 1\n"),
        (&registry, "agora_registry_agents 3\n"),
        (&registry, "agora_registry_responses_total{route=\"register\",status=\"200\"} 3\n"),
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    for port in site.ports {
        assert!(http(port, "GET /metrics").unwrap().starts_with("404"));
    }
}
