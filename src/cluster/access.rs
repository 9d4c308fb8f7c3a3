//! Asks at the start for the rights that only an interruption would otherwise show to be missing.

use serde::Deserialize;
use serde_json::json;
use tracing::error;

use super::api::Call;
use super::discovery::CAPI;
use super::fleet::Fleet;
use super::gate::Priority;

/// Verb, API group, and resource. The watches show their own missing rights.
const RIGHTS: [(&str, &str, &str); 12] = [
    ("get", "", "nodes"),
    ("patch", "", "nodes"),
    ("list", "", "pods"),
    ("watch", "", "pods"),
    ("create", "", "pods/eviction"),
    ("delete", "", "pods"),
    ("patch", "", "pods/status"),
    ("create", "", "events"),
    ("get", "coordination.k8s.io", "leases"),
    ("get", CAPI, "machines"),
    ("patch", CAPI, "machines"),
    ("delete", CAPI, "machines"),
];

#[derive(Deserialize)]
struct Review {
    status: Verdict,
}

#[derive(Deserialize)]
struct Verdict {
    allowed: bool,
}

/// Logs one line if any is missing. The rest of the job is still worth doing, so we carry on.
pub async fn report_missing_rights(fleet: &Fleet) {
    let has_capi = fleet.index().machines.is_listed();
    let mut missing = Vec::new();
    for (verb, group, name) in RIGHTS.into_iter().filter(|(_, group, _)| has_capi || *group != CAPI)
    {
        let (resource, subresource) = name.split_once('/').unwrap_or((name, ""));
        let namespace = fleet.scope.namespace.as_deref().filter(|_| group == CAPI);
        let attributes = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace});
        let call = Call::post(
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".into(),
            &json!({"spec": {"resourceAttributes": attributes}}),
        );
        if fleet
            .home
            .api
            .call::<Review>(Priority::Report, &call)
            .await
            .is_ok_and(|review| !review.status.allowed)
        {
            missing.push(format!("{verb} {name}"));
        }
    }
    if !missing.is_empty() {
        error!(
            missing = missing.join(", "),
            "interruptions will fail for lack of permissions; grant them in spotdrain's ClusterRole"
        );
    }
}
