//! The options of container tasks, and the tools for tasks inside containers, on a real engine.

use std::fs;
use std::process::Command;

use base64::Engine as _;
use orch::model::{Allocation, AllocationPhase, Node};
use serde_json::{Value, json};

use crate::docker::IDLE;
use crate::docker_engine::{Engine, start_registry};
use crate::harness::{Background, Cluster, Launch, http_get, job, run, wait_for, wait_some};

fn docker_agent<'a>(cluster: &'a Cluster, engine: &Engine, name: &str) -> Launch<'a> {
    let agent = cluster.new_agent(name).flag("--drivers", "docker").env("DOCKER_HOST", &engine.host);
    agent.env("DOCKER_CONFIG", cluster.dir().display())
}

/// A job whose one container runs `script`, with no second try. `options` go in `docker`.
fn container_job(name: &str, kind: &str, image: &str, script: &str, mut options: Value) -> Value {
    let mut job = job(name, kind, 1, "");
    (options["image"], options["entrypoint"]) = (image.into(), json!(["busybox", "sh"]));
    (options["command"], options["args"]) = ("-c".into(), json!([script]));
    job["spec"]["groups"][0]["reschedule"] = json!({"attempts": 0});
    let task = task(&mut job);
    (task["process"], task["docker"], task["restart"]) = (Value::Null, options, json!({"attempts": 0}));
    job
}

fn task(job: &mut Value) -> &mut Value {
    &mut job["spec"]["groups"][0]["tasks"][0]
}

#[track_caller]
fn wait_ended(cluster: &Cluster, job: &str) -> (Allocation, AllocationPhase, String) {
    wait_some(&format!("{job} to end"), || {
        let allocation = cluster.allocations(job).pop()?;
        let status = allocation.status.clone().filter(|status| status.phase.is_terminal())?;
        Some((allocation, status.phase, status.message))
    })
}

/// Runs batch work to its successful end, and gives what it printed.
#[track_caller]
fn output_of(cluster: &Cluster, job: &Value) -> String {
    cluster.apply(job);
    let (allocation, phase, message) = wait_ended(cluster, job["metadata"]["name"].as_str().unwrap());
    let log = |flag: &str| cluster.orchctl(&format!("logs {} {flag}", allocation.metadata.name)).ok();
    assert_eq!(phase, AllocationPhase::Complete, "{message}\n{}{}", log(""), log("--stderr"));
    log("")
}

#[track_caller]
fn wait_message(cluster: &Cluster, job: &str, text: &str) {
    let message = || cluster.job(job)["status"]["message"].as_str().unwrap_or_default().to_owned();
    wait_for(&format!("{job} to say {text:?}"), || message().contains(text));
}

fn exec(cluster: &Cluster, allocation: &Allocation, flags: &[&str], script: &str) -> Command {
    cluster.orchctl_command(
        &[&["exec", &allocation.metadata.name], flags, &["--", "busybox", "sh", "-c", script]].concat(),
    )
}

#[test]
fn a_container_gets_every_option_and_its_folders() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, cluster) = (engine.import_busybox(""), Cluster::start(0));
    let shelf = cluster.dir().join("shelf");
    fs::create_dir(&shelf).unwrap();
    fs::write(shelf.join("book"), "on the shelf\n").unwrap();
    let agent = docker_agent(&cluster, &engine, "ash").flag("--host-volume", format!("shelf={}", shelf.display()));
    agent.flag("--device", "dice=/dev/urandom").start();
    let options = json!({
        "workDir": "/local",
        "hostname": "on-${node.name}",
        "dnsServers": ["127.0.0.53"],
        "dnsSearchDomains": ["default.orch"],
        "dnsOptions": ["ndots:3"],
        "extraHosts": {"till": "127.0.0.7"},
        "labels": {"team": "shop-${ORCH_ALLOC_INDEX}"},
        "mounts": [
            {"source": "local/conf", "target": "/etc/app", "readOnly": true},
            {"type": "tmpfs", "target": "/scratch", "size": "1Mi"},
        ],
        "logging": {"driver": "local", "options": {"max-size": "1m"}},
        "capDrop": ["ALL"],
        "capAdd": ["CHOWN"],
        "ulimits": [{"name": "nofile", "soft": 300, "hard": 400}],
        "shmSize": "2Mi",
    });
    let mut web =
        container_job("web", "service", &image, "trap 'echo told to go; exit' USR1; busybox sleep 600 & wait", options);
    web["spec"]["groups"][0]["volumes"] = json!([{"name": "books", "source": "shelf"}]);
    let main = task(&mut web);
    (main["user"], main["killSignal"], main["killTimeout"]) = ("1234:1234".into(), "SIGUSR1".into(), "10m".into());
    main["resources"] = json!({"cores": 1, "memory": "32Mi", "memoryMax": "64Mi", "devices": {"dice": 1}});
    main["volumeMounts"] = json!([{"volume": "books", "destination": "/books", "readOnly": true}]);
    main["templates"] = json!([
        {"destination": "local/conf/greeting", "data": "rendered\n"},
        {"destination": "secrets/token", "data": "private\n", "perms": "0600"},
    ]);
    cluster.apply(&web);
    let allocation = cluster.wait_running("web", 1).remove(0);

    let inside = |script: &str| run(&mut exec(&cluster, &allocation, &[], script), "");
    for (script, expected) in [
        ("busybox id -u; pwd; busybox hostname", "1234\n/local\non-ash\n"),
        ("busybox cat /etc/app/greeting $ORCH_SECRETS_DIR/token /books/book", "rendered\nprivate\non the shelf\n"),
        (
            "for place in /alloc/data /local /secrets /scratch; do echo > $place/new || exit; done; echo written",
            "written",
        ),
        ("ulimit -Sn; ulimit -Hn", "300\n400\n"),
        ("busybox grep CapBnd /proc/self/status", "0000000000000001"),
        ("busybox grep /dev/shm /proc/mounts", "size=2048k"),
        ("busybox grep /scratch /proc/mounts", "size=1024k"),
        ("busybox grep -e /books -e /etc/app /proc/mounts | busybox grep -c ' ro,'", "2"),
        ("busybox grep till /etc/hosts", "127.0.0.7"),
        ("busybox grep -c -e 127.0.0.53 -e '^search default.orch' -e '^options.*ndots:3' /etc/resolv.conf", "3"),
    ] {
        let printed = inside(script).ok();
        assert!(printed.contains(expected), "{script}: {printed}");
    }
    let container = engine.containers().remove(0);
    assert_eq!(container.config.unwrap().labels.unwrap()["team"], "shop-0");
    let host = container.host_config.unwrap();
    assert_eq!((host.memory, host.memory_reservation), (Some(64 << 20), Some(32 << 20)));
    assert_eq!(host.cpuset_cpus.unwrap(), allocation.spec.pinned["main"].cores[0].to_string());
    assert_eq!(host.devices.unwrap()[0].path_on_host.as_deref(), Some("/dev/urandom"));
    assert_eq!(host.log_config.unwrap().typ.as_deref(), Some("local"));

    cluster.orchctl("stop job web").ok();
    wait_ended(&cluster, "web");
    assert_eq!(cluster.orchctl(&format!("logs {}", allocation.metadata.name)).ok(), "told to go\n");
}

#[test]
fn a_container_can_use_the_hosts_network_or_none_and_a_named_volume_outlives_it() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, cluster) = (engine.import_busybox(""), Cluster::start(0));
    docker_agent(&cluster, &engine, "ash").start();
    let serve = format!("echo hi > index.html; busybox httpd -p 127.0.0.1:$ORCH_PORT_http; {IDLE}");
    let mut web = container_job("web", "service", &image, &serve, json!({"networkMode": "host"}));
    web["spec"]["groups"][0]["ports"] = json!([{"name": "http"}]);
    cluster.apply(web);
    let port = cluster.wait_running("web", 1)[0].spec.ports["http"];
    wait_for("an answer on the host's loopback", || http_get(port).as_deref() == Some("hi\n"));

    let options =
        json!({"networkMode": "none", "mounts": [{"type": "volume", "source": engine.volume(), "target": "/kept"}]});
    let count =
        "echo run >> /kept/runs; busybox wc -l < /kept/runs; busybox ls /sys/class/net | busybox grep -c eth; true";
    for (name, expected) in [("first", "1\n0\n"), ("second", "2\n0\n")] {
        assert_eq!(output_of(&cluster, &container_job(name, "batch", &image, count, options.clone())), expected);
    }
}

#[test]
fn host_paths_devices_and_privileges_need_the_agents_consent() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, cluster) = (engine.import_busybox(""), Cluster::start(0));
    let agent = docker_agent(&cluster, &engine, "ash").start();
    let note = cluster.dir().join("note");
    fs::write(&note, "from the host\n").unwrap();
    let has_net_admin = "echo $((0x$(busybox awk '/CapEff/ {print $2}' /proc/self/status) >> 12 & 1))";
    let device = json!({"hostPath": "/dev/zero", "containerPath": "/dev/nought", "permissions": "r"});
    let cases = [
        ("path", json!({"mounts": [{"source": note, "target": "/note"}]}), "busybox cat /note", "from the host\n"),
        ("device", json!({"devices": [device]}), "busybox head -c 3 /dev/nought | busybox wc -c", "3\n"),
        ("privileged", json!({"privileged": true, "networkMode": "none"}), has_net_admin, "1\n"),
        ("capability", json!({"capAdd": ["NET_ADMIN"], "networkMode": "none"}), has_net_admin, "1\n"),
    ];
    let jobs = cases.map(|(name, options, script, expected)| {
        (name, container_job(name, "batch", &image, script, options), expected)
    });
    for (name, job, _) in &jobs {
        cluster.apply(job);
        wait_message(
            &cluster,
            name,
            if matches!(*name, "path" | "device") { "--allow-host-paths" } else { "--allow-privileged" },
        );
    }

    // A link that one task leaves must not get another a path of the host.
    let plant = format!("busybox ln -s {} /alloc/data/x", cluster.dir().display());
    let mut sly = container_job(
        "sly",
        "batch",
        &image,
        "busybox cat /x/note",
        json!({"mounts": [{"source": "alloc/data/x", "target": "/x"}]}),
    );
    let mut planter = task(&mut container_job("-", "batch", &image, &plant, json!({}))).clone();
    (planter["name"], planter["lifecycle"]) = ("plant".into(), json!({"hook": "prestart"}));
    sly["spec"]["groups"][0]["tasks"].as_array_mut().unwrap().push(planter);
    cluster.apply(sly);
    let (_, phase, message) = wait_ended(&cluster, "sly");
    assert!(phase == AllocationPhase::Failed && message.contains("cannot mount alloc/data/x"), "{message}");
    assert!(engine.containers().is_empty());

    agent.set_flag("--allow-host-paths", "");
    agent.set_flag("--allow-privileged", "");
    agent.restart();
    for (name, job, expected) in &jobs {
        // An engine that lacks some capability itself cannot grant them all, and says so only to a privileged one.
        if *name == "privileged" && wait_ended(&cluster, name).2.contains("unable to apply caps") {
            continue;
        }
        assert_eq!(output_of(&cluster, job), *expected);
    }
    assert!(cluster.find::<Node>("ash").unwrap().status.info.abilities["privileged"].available);
}

#[test]
fn an_agent_refuses_a_privileged_container_that_is_put_on_it_without_its_consent() {
    let Some(mut engine) = Engine::find() else { return };
    let image = engine.import_busybox("");
    let rig = crate::agent_rig::Rig::on(Cluster::empty(), |it| {
        it.flag("--drivers", "docker").env("DOCKER_HOST", &engine.host)
    });
    let mut job = container_job("-", "batch", &image, "true", json!({"privileged": true}));
    let group = json!({"name": "main", "tasks": [task(&mut job)]});
    let message = rig.run("batch", &group).wait_phase(AllocationPhase::Failed).message;
    assert!(message.contains("--allow-privileged") && engine.containers().is_empty(), "{message}");
}

#[test]
fn a_registrys_login_comes_from_a_secret_or_dockers_config_and_the_pull_policy_holds() {
    const PASSWORD: &str = "hunter2-of-the-tests";
    let Some(mut engine) = Engine::find() else { return };
    let cluster = Cluster::start(0);
    let agent = docker_agent(&cluster, &engine, "ash").env("RUST_LOG", "debug").start();
    let users = cluster.dir().join("htpasswd");
    fs::write(&users, "shop:$2b$04$JrcpT2p5l.BDOWrvZhdQheqgd2h2eipWDvkSeCEfydvs6mF./xx.C\n").unwrap();
    let auth = json!({"auth": {"htpasswd": {"realm": "tests", "path": users}}});
    let Some((registry, address)) = start_registry(&cluster, auth) else { return };
    let image = engine.import_busybox(&format!("{address}/"));
    engine.move_to_registry(&image, Some(("shop", PASSWORD)));
    let job = |name: &str, options: Value| container_job(name, "batch", &image, "echo pulled", options);
    let failure_of = |name: &str, options: Value| {
        cluster.apply(job(name, options));
        wait_ended(&cluster, name).2
    };
    assert!(failure_of("anonymous", json!({})).contains("cannot pull"));
    assert!(failure_of("never", json!({"pullPolicy": "never"})).contains("pullPolicy is never"));

    let by_secret = job("by-secret", json!({"authSecret": "registry"}));
    cluster.apply(&by_secret);
    wait_message(&cluster, "by-secret", "secret \"registry\" does not exist");
    cluster
        .orchctl(&format!("create secret registry --from-literal username=shop --from-literal password={PASSWORD}"))
        .ok();
    assert_eq!(output_of(&cluster, &by_secret), "pulled\n");

    engine.remove_image(&image);
    let login = base64::engine::general_purpose::STANDARD.encode(format!("shop:{PASSWORD}"));
    fs::write(cluster.dir().join("config.json"), json!({"auths": {address: {"auth": login}}}).to_string()).unwrap();
    assert_eq!(output_of(&cluster, &job("by-config", json!({}))), "pulled\n");

    drop(registry);
    assert_eq!(output_of(&cluster, &job("present", json!({}))), "pulled\n");
    assert!(failure_of("always", json!({"pullPolicy": "always"})).contains("cannot pull"));
    assert!(!agent.log().contains(PASSWORD));
}

#[test]
fn exec_signal_restart_top_and_templates_reach_into_a_container() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, cluster) = (engine.import_busybox(""), Cluster::start(0));
    docker_agent(&cluster, &engine, "ash").start();
    cluster.orchctl("create secret word --from-literal word=one").ok();
    let script =
        "trap 'busybox cat /secrets/word' HUP; trap exit TERM; echo up; while true; do busybox sleep 600 & wait; done";
    let mut web = container_job("web", "service", &image, script, json!({}));
    task(&mut web)["secrets"] = json!(["word"]);
    let data = "{{ secret \"word\" \"word\" }}\n";
    task(&mut web)["templates"] =
        json!([{"destination": "secrets/word", "data": data, "changeMode": "signal", "changeSignal": "SIGHUP"}]);
    cluster.apply(web);
    let allocation = cluster.wait_running("web", 1).remove(0);
    let id = &allocation.metadata.name;
    let wait_log = |expected: &str| wait_for(expected, || cluster.orchctl(&format!("logs {id}")).ok() == expected);
    wait_log("up\n");

    let piped =
        run(&mut exec(&cluster, &allocation, &["-i"], "busybox cat; echo oops >&2; exit 7"), "\u{1}in\u{10}\u{11}\n");
    assert_eq!((piped.code, piped.stdout.as_str(), piped.stderr.as_str()), (7, "\u{1}in\u{10}\u{11}\n", "oops\n"));
    let words: Vec<_> =
        exec(&cluster, &allocation, &["-it"], "busybox tty; exit 3").get_args().map(|it| it.to_owned()).collect();
    let on_terminal =
        "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:], stdin_read=lambda fd: b'')))";
    let mut python = Command::new("python3");
    python.args(["-c", on_terminal]).arg(cluster.binary("orchctl")).args(words).env("ORCH_SERVER", cluster.url());
    let typed = run(&mut python, "");
    assert!(typed.code == 3 && typed.stdout.contains("/dev/pts/"), "{typed:?}");

    if rustix::process::geteuid().is_root() {
        let sleepers =
            || run(&mut exec(&cluster, &allocation, &[], "busybox ps"), "").ok().matches("sleep 777").count();
        let abandoned = Background::start(&mut exec(&cluster, &allocation, &[], "busybox sleep 777; true"), "");
        wait_for("the command to run", || sleepers() > 0);
        drop(abandoned);
        wait_for("the command to end with its client", || sleepers() == 0);
    }

    let usage = cluster.get("usage/namespaces/default/allocations");
    let top = cluster.orchctl("top allocations --tasks").ok();
    assert!(usage["items"][0]["tasks"]["main"]["used"]["memory"].is_string(), "{usage}\n{top}");

    cluster.orchctl(&format!("signal {id} SIGHUP")).ok();
    wait_log("up\none\n");
    cluster.apply(json!({"apiVersion": "orch.io/v1", "kind": "Secret", "metadata": {"name": "word"}, "stringData": {"word": "two"}}));
    wait_log("up\none\ntwo\n");
    cluster.orchctl(&format!("restart {id}")).ok();
    wait_log("up\none\ntwo\nup\n");
}

#[test]
fn containers_keep_their_order_and_sticky_files_and_hear_one_signal_although_the_agent_dies() {
    let Some(mut engine) = Engine::find() else { return };
    let (image, cluster) = (engine.import_busybox(""), Cluster::start(0));
    let agent = docker_agent(&cluster, &engine, "ash").start();
    let main = "echo main >> /alloc/data/order; trap 'echo asked' TERM; echo up; \
                until test -e /local/go-$ORCH_ALLOC_ID; do busybox sleep 0.1; done; echo gone >> /alloc/data/order";
    let mut web = container_job("web", "service", &image, main, json!({}));
    (task(&mut web)["killTimeout"], task(&mut web)["shutdownDelay"]) = ("10m".into(), "200ms".into());
    let group = &mut web["spec"]["groups"][0];
    group["ephemeralDisk"] = json!({"sticky": true});
    for hook in ["prestart", "poststop"] {
        let script = format!("echo {hook} >> /alloc/data/order");
        let mut helper = task(&mut container_job("-", "batch", &image, &script, json!({}))).clone();
        (helper["name"], helper["lifecycle"]) = (hook.into(), json!({"hook": hook}));
        group["tasks"].as_array_mut().unwrap().push(helper);
    }
    cluster.apply(&web);
    let old = cluster.wait_running("web", 1).remove(0);
    let id = &old.metadata.name;
    let log = || cluster.orchctl(&format!("logs {id}")).stdout;
    wait_for("the task to start", || log() == "up\n");

    cluster.orchctl("rollout restart job/web").ok();
    wait_for("the signal", || log() == "up\nasked\n");
    let private = agent.data_dir.join(format!("allocations/{id}/tasks/main"));
    wait_for("the agent to note the signal", || private.join("signalled.0").exists());
    agent.restart();
    crate::harness::holds_for(2, "there is no second signal", || !log().contains("asked\nasked"));
    // As an agent leaves things that dies while it copies the log.
    fs::write(private.join("log-start.0"), "[0, 0]").unwrap();
    agent.kill();
    fs::write(private.join("logs/stdout.0"), "up\nas").unwrap();
    fs::write(agent.data_dir.join(format!("allocations/{id}/files/main/local/go-{id}")), "").unwrap();
    agent.start();

    let new = wait_some("its successor", || {
        cluster.allocations_in("web", AllocationPhase::Running).into_iter().find(|it| it.metadata.name != *id)
    });
    assert_eq!(log(), "up\nasked\n");
    let order = || cluster.orchctl(&format!("files {} alloc/data/order", new.metadata.name)).stdout;
    wait_for("both instances' lines", || order() == "prestart\nmain\ngone\npoststop\nprestart\nmain\n");
}

#[test]
fn a_container_without_a_record_is_removed_once_its_engine_is_back() {
    let Some(mut engine) = Engine::find() else { return };
    let Some(socket) = engine.host.strip_prefix("unix://").map(str::to_owned) else {
        return crate::docker_engine::skip("DOCKER_HOST is not a socket");
    };
    let (image, cluster) = (engine.import_busybox(""), Cluster::start(0));
    let link = cluster.dir().join("docker.sock");
    std::os::unix::fs::symlink(&socket, &link).unwrap();
    let agent = docker_agent(&cluster, &engine, "ash").env("DOCKER_HOST", format!("unix://{}", link.display())).start();
    cluster.apply(container_job("web", "service", &image, IDLE, json!({})));
    let id = cluster.wait_running("web", 1).remove(0).metadata.name;

    agent.kill();
    fs::remove_file(&link).unwrap();
    fs::write(agent.data_dir.join(format!("allocations/{id}/state.json")), "damaged").unwrap();
    agent.start();
    assert_eq!(wait_ended(&cluster, "web").1, AllocationPhase::Failed);
    std::os::unix::fs::symlink(&socket, &link).unwrap();
    wait_for("the container to go", || engine.containers().is_empty());
}
