//! The manifests and a pool, on a real API server with its controllers. There is no kubelet: the test runs the pods.

use serde_json::{Value as Json, json};

use super::*;
use crate::fleet::test_fleet::*;

const WORKERS: &str = "--namespace tunefleet-workers";

async fn next_pod(cluster: &Cluster) -> Json {
    eventually("a pod", async || {
        let pods: Json =
            serde_json::from_str(&cluster.run(&format!("kubectl {WORKERS} get pods -o json"))).unwrap();
        pods["items"].as_array()?.iter().find(|pod| pod["status"]["phase"] == "Pending").cloned()
    })
    .await
}

fn set_status(cluster: &Cluster, pod: &Json, status: Json) {
    let name = pod["metadata"]["name"].as_str().unwrap();
    let mut patch =
        cluster.command(&format!("kubectl {WORKERS} patch pod {name} --subresource status --type merge -p"));
    Ran::from(patch.arg(json!({"status": status}).to_string()).output().unwrap()).exits(0);
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager and kubectl"]
async fn the_coordinator_creates_and_cleans_up_jobs_with_its_own_rights() {
    let (cluster, mut fleet) =
        (Cluster::start("kubernetes", "KUBECONFIG", "kubeconfig").await, TestFleet::new(Storage::Embedded));
    let mut apply = cluster.command("kubectl apply --warnings-as-errors --validate=strict -k");
    Ran::from(apply.arg(checkout("configs/kubernetes")).output().unwrap()).exits(0);

    let token = cluster.run("kubectl --namespace tunefleet create token coordinator");
    let mut config: Json =
        serde_json::from_str(&cluster.run("kubectl config view --flatten -o json")).unwrap();
    config["users"][0]["user"] = json!({"token": token.trim()});
    fleet.scratch.write("kubeconfig", config.to_string());
    fleet.variables.push(("KUBECONFIG", fleet.scratch.path("kubeconfig")));
    for beyond in [&format!("{WORKERS} get secrets"), "--namespace tunefleet get jobs", "get nodes"] {
        let mut command = cluster.command(&format!("kubectl {beyond}"));
        Ran::from(command.envs(fleet.variables.clone()).output().unwrap()).exits(1).says("Forbidden");
    }

    fleet.scratch.recording(&format!("{ODD}.csv"), [6, 1], bowl((3, 0)));
    let more = format!(
        "server = '{}'\npoll = '0.2s'\nidle-exit = '2s'\nworker-options = {}",
        fleet.url,
        json!([format!("--replay=GPU={ODD}.csv")])
    );
    let shipped = std::fs::read_to_string(checkout("configs/kubernetes/settings.toml"))
        .unwrap()
        .replace("max-workers = 4", &more);
    let waits_with = async |fleet: &TestFleet, job, words: &str| {
        eventually(words, async || {
            fleet.client.job(job).await.ok()?.waiting.concat().contains(words).then_some(())
        })
        .await
    };
    fleet.scratch.write("s.toml", shipped.replace("tunefleet-workers", "default"));
    fleet.start("--allow-replay --settings s.toml").await;
    let job = fleet.submit("k", 6, "");
    waits_with(&fleet, job, "jobs.batch is forbidden").await;
    fleet.coordinator = None;
    cluster.run(&format!("kubectl {WORKERS} create quota none --hard pods=0"));
    // No controller counts what is used here.
    let quota = json!({"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}).to_string();
    cluster.run(&format!("kubectl {WORKERS} patch quota none --subresource status --type merge -p {quota}"));
    fleet.variables.push(("HTTPS_PROXY", format!("http://127.0.0.1:{}", reserve_port()).into()));
    let resources = "resources = { requests.memory = '32Gi', limits.cpu = '1500m' }";
    fleet.scratch.write("s.toml", shipped.replace("resources.requests.cpu = \"8\"", resources));
    fleet.start("--allow-replay --settings s.toml").await;
    waits_with(&fleet, job, "exceeded quota: none").await;
    cluster.run(&format!("kubectl {WORKERS} delete quota none"));

    set_status(
        &cluster,
        &next_pod(&cluster).await,
        json!({"phase": "Failed", "message": "the node is out of memory"}),
    );
    waits_with(&fleet, job, "the node is out of memory").await;

    let pod = next_pod(&cluster).await;
    let worker = &pod["spec"]["containers"][0];
    assert_eq!(
        worker["resources"]["requests"],
        json!({"cpu": "1500m", "memory": "32Gi", "nvidia.com/gpu": "1"})
    );
    assert_eq!(worker["env"][0]["valueFrom"]["resourceFieldRef"]["resource"], "requests.cpu");
    let secret = pod["spec"]["volumes"][0]["secret"]["secretName"].as_str().unwrap();
    let read =
        format!("kubectl {WORKERS} get secret {secret} -o go-template={{{{.data.token|base64decode}}}}");
    let token = eventually("its token", async || {
        cluster.command(&read).output().ok().filter(|out| out.status.success())
    })
    .await;
    let token = Ran::from(token).stdout;
    assert!(token.starts_with("tf_") && !pod.to_string().contains(&token));
    fleet.scratch.write("token", token);
    let words = pod["spec"]["containers"][0]["args"].as_array().unwrap().iter();
    let words = words.map(|word| word.as_str().unwrap().replace("$$", "$").replace("/run/tunefleet/", ""));
    Ran::from(fleet.scratch.command("").args(words).output().unwrap()).exits(0);
    set_status(&cluster, &pod, json!({"phase": "Succeeded"}));
    fleet.finished(job).await;
    assert_eq!(fleet.winners("k").await, ["GPU 1 [3,0]"]);
    let is_cleared = || cluster.run(&format!("kubectl {WORKERS} get jobs,pods,secrets -o name")).is_empty();
    eventually("an empty namespace", async || is_cleared().then_some(())).await;

    let job = fleet.submit("other", 6, "");
    next_pod(&cluster).await;
    fleet.run(&format!("cancel {job}")).exits(0);
    eventually("the withdrawal", async || is_cleared().then_some(())).await;
}
