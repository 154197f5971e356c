//! Gets workers from Kubernetes: one Job each, which owns the Secret with its token.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Container, Event, Pod, ResourceRequirements, Secret};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::{DeepMerge, NamespaceResourceScope};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value as Json, from_value, json};
use tokio::sync::OnceCell;

use super::engine::Listing;
use super::{Kubernetes, Pool};

/// Marks the Jobs and their pods. Its value is the request.
const LABEL: &str = "tunefleet/request";
const TOKEN_FOLDER: &str = "/run/tunefleet";
/// What a worker gets unless the pod template says otherwise. A compiler takes up to 200 MB, and the data the rest.
const CORES: &str = "4";
const MEMORY_REQUEST: &str = "4Gi";
const MEMORY_LIMIT: &str = "16Gi";

pub(super) struct Cluster<'a> {
    name: &'a str,
    pool: &'a Pool,
    settings: &'a Kubernetes,
    client: OnceCell<Client>,
}

impl<'a> Cluster<'a> {
    pub(super) fn new(name: &'a str, pool: &'a Pool, settings: &'a Kubernetes) -> Self {
        Self { name, pool, settings, client: OnceCell::new() }
    }

    /// A client for one kind of resource. It signs in with the pod's service account, or else with the user's
    /// kubeconfig.
    async fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(
        &self,
    ) -> anyhow::Result<Api<K>> {
        let client = self.client.get_or_try_init(Client::try_default).await.map_err(plain)?.clone();
        let namespace = self.settings.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
        Ok(Api::namespaced(client, &namespace))
    }

    pub(super) async fn ask(&self, request: &str, token: &str) -> anyhow::Result<()> {
        let (wanted, how) = (job(self.name, self.pool, self.settings, request)?, PostParams::default());
        let job = self.api::<Job>().await?.create(&how, &wanted).await.map_err(plain)?;
        let secret = json!({
            "metadata": {"name": request, "labels": {LABEL: request}, "ownerReferences": [job.owner_ref(&())]},
            "stringData": {"token": token},
            "immutable": true,
        });
        self.api::<Secret>().await?.create(&how, &from_value(secret)?).await.map(drop).map_err(plain)
    }

    async fn pods(&self, selector: &str) -> anyhow::Result<Vec<Pod>> {
        Ok(self.api().await?.list(&ListParams::default().labels(selector)).await.map_err(plain)?.items)
    }

    /// Only an event tells that a quota or a security policy has refused a pod.
    async fn refusals_of_pods(&self) -> anyhow::Result<Vec<Event>> {
        let wanted = ListParams::default().fields("reason=FailedCreate,involvedObject.kind=Job");
        Ok(self.api().await?.list(&wanted).await?.items)
    }

    pub(super) async fn list(&self) -> anyhow::Result<Listing> {
        let jobs =
            self.api::<Job>().await?.list(&ListParams::default().labels(LABEL)).await.map_err(plain)?;
        let open = jobs.iter().filter(|job| ending(job).is_none());
        let mut listing: Listing =
            open.map(|job| (job.name_any(), "its Job has no pod yet".into())).collect();
        if !listing.is_empty() {
            // A role from before this was read may lack the right, and then the reason stays unknown.
            for event in self.refusals_of_pods().await.unwrap_or_default() {
                if let Some(note) = event.involved_object.name.and_then(|job| listing.get_mut(&job)) {
                    *note = format!("its Job cannot create a pod: {}", event.message.unwrap_or_default());
                }
            }
        }
        for pod in self.pods(LABEL).await? {
            if let Some(note) = pod.labels().get(LABEL).and_then(|request| listing.get_mut(request)) {
                *note = describe(&pod);
            }
        }
        Ok(listing)
    }

    /// The pod and the Secret go with the Job.
    pub(super) async fn withdraw(&self, request: &str) -> anyhow::Result<()> {
        match self.api::<Job>().await?.delete(request, &DeleteParams::background()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            other => other.map(drop).map_err(plain),
        }
    }

    pub(super) async fn clean_up(&self, request: &str) -> anyhow::Result<String> {
        let job = self.api::<Job>().await?.get_opt(request).await.map_err(plain)?;
        let mut words = vec![job.as_ref().and_then(ending).unwrap_or("its Job was deleted".into())];
        words.extend(self.pods(&format!("{LABEL}={request}")).await?.iter().map(describe));
        self.withdraw(request).await.map(|()| words.join("; "))
    }
}

/// An error in the API server's own words, if it has given any.
fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => other.into(),
    }
}

/// How the Job has ended, if it has.
fn ending(job: &Job) -> Option<String> {
    let mut conditions = job.status.as_ref()?.conditions.iter().flatten();
    let last = conditions
        .find(|own| own.status == "True" && ["Complete", "Failed"].contains(&own.type_.as_str()))?;
    Some(last.message.clone().unwrap_or_else(|| last.type_.clone()))
}

/// Its phase, and why it cannot be placed, cannot start, or has stopped.
fn describe(pod: &Pod) -> String {
    let status = pod.status.clone().unwrap_or_default();
    let unplaced = status.conditions.into_iter().flatten().filter(|own| own.type_ == "PodScheduled");
    let states = status.container_statuses.into_iter().flatten().filter_map(|own| own.state);
    let stuck = states.filter_map(|own| own.waiting.and_then(|why| why.message).or(own.terminated?.message));
    let mut words = vec![format!("its pod is {}", status.phase.unwrap_or_default())];
    words.extend(status.message.into_iter().chain(unplaced.filter_map(|own| own.message)).chain(stuck));
    words.join(": ")
}

/// A worker's requests and limits. Each gives way where it would put a request above a limit of the pod template's.
fn default_resources(worker: Option<&Container>) -> Json {
    let ResourceRequirements { requests, limits, .. } =
        worker.and_then(|own| own.resources.clone()).unwrap_or_default();
    let choose =
        |default: &str, stated: &Option<BTreeMap<String, Quantity>>, name: &str, gives_way_to: Ordering| {
            let stated = stated.as_ref().and_then(|all| all.get(name)).map(|quantity| quantity.0.as_str());
            let collides = |stated: &&str| amount(stated).partial_cmp(&amount(default)) == Some(gives_way_to);
            stated.filter(collides).unwrap_or(default).to_owned()
        };
    json!({
        "requests": {
            "cpu": choose(CORES, &limits, "cpu", Ordering::Less),
            "memory": choose(MEMORY_REQUEST, &limits, "memory", Ordering::Less),
        },
        "limits": {"memory": choose(MEMORY_LIMIT, &requests, "memory", Ordering::Greater)},
    })
}

/// The number that a quantity such as `500m` or `16Gi` stands for. It is NaN for what Kubernetes would refuse.
fn amount(quantity: &str) -> f64 {
    let digits = quantity.trim_end_matches(char::is_alphabetic);
    let unit = &quantity[digits.len()..];
    let base: f64 = if unit.ends_with('i') { 1024.0 } else { 1000.0 };
    let power = match unit.trim_end_matches('i') {
        "m" => Some(-1),
        "" => Some(0),
        prefix => "KMGTPE".find(&prefix.to_uppercase()).map(|position| position as i32 + 1),
    };
    digits.parse::<f64>().ok().zip(power).map_or(f64::NAN, |(number, power)| number * base.powi(power))
}

/// The Job for one worker. The pod template overrides the defaults, and what the coordinator relies on overrides
/// both.
pub(super) fn job(name: &str, pool: &Pool, settings: &Kubernetes, request: &str) -> anyhow::Result<Job> {
    let own = settings.pod_template.spec.as_ref().and_then(|spec| spec.containers.first());
    let container = own.map(|own| own.name.as_str()).unwrap_or("worker");
    let image = settings.image.as_ref().or(own.and_then(|own| own.image.as_ref()));
    ensure!(!container.is_empty(), "each container of the pod template needs a name");
    ensure!(image.is_some(), "it needs an image");
    let mut arguments = pool.arguments();
    arguments.push(format!("--token-file={TOKEN_FOLDER}/token"));
    arguments.push(format!("--time-limit={}s", pool.time_limit.0 / 1e3));
    // Kubernetes would expand `$(NAME)`.
    let arguments: Vec<_> = arguments.iter().map(|word| word.replace('$', "$$")).collect();

    let mut resources = default_resources(own);
    if !settings.gpu_resource.is_empty() {
        resources["limits"][&settings.gpu_resource] = json!("1");
    }
    let mut template: k8s_openapi::api::core::v1::PodTemplateSpec = from_value(json!({"spec": {
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "nodeSelector": settings.node_selector,
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": container,
            "resources": resources,
            // A pod sees all of its node's cores, and a compiler on each would pass its limit on memory.
            "env": [{"name": "TUNEFLEET_COMPILERS", "valueFrom": {"resourceFieldRef": {"resource": "requests.cpu"}}}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }],
    }}))?;
    template.merge_from(settings.pod_template.clone());
    template.merge_from(from_value(json!({
        "metadata": {"labels": {LABEL: request}},
        "spec": {
            "restartPolicy": "Never",
            "containers": [{
                "name": container,
                "image": image,
                "args": arguments,
                "volumeMounts": [{"name": "tunefleet-token", "mountPath": TOKEN_FOLDER, "readOnly": true}],
            }],
            "volumes": [{"name": "tunefleet-token", "secret": {"secretName": request}}],
        },
    }))?);
    let tolerations = template.spec.get_or_insert_default().tolerations.get_or_insert_default();
    tolerations.extend(settings.tolerations.iter().cloned());
    Ok(from_value(json!({
        "metadata": {
            "name": request,
            "namespace": settings.namespace,
            "labels": {LABEL: request},
            "annotations": {"tunefleet/pool": name},
        },
        // A failed Job is not retried, since the coordinator asks for another. The coordinator also deletes it, and
        // the time limit is for when the coordinator is gone.
        "spec": {"backoffLimit": 0, "ttlSecondsAfterFinished": 3600, "template": template},
    }))?)
}
