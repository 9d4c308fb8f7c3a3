//! The two answers to a lifecycle hook.

use std::sync::Once;
use std::time::Duration;

use aws_config::Region;
use aws_sdk_autoscaling::Client;
use aws_sdk_autoscaling::config::Builder;
use tracing::warn;

use super::Aws;
use super::error::{AwsError, Fault, call};
use crate::domain::instance::InstanceId;
use crate::domain::notice::Hook;

/// A new hook's drain waits for its first heartbeat, so this is short.
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookAnswer {
    Accepted,
    /// It has been completed, has timed out, or never was.
    Unknown,
    /// Our role may not send heartbeats.
    Refused,
}

pub struct AutoScaling {
    client: Client,
    said_refused: Once,
}

impl AutoScaling {
    pub fn new(aws: &Aws) -> Self {
        Self { client: Client::new(&aws.config), said_refused: Once::new() }
    }

    pub async fn heartbeat(
        &self,
        instance: &InstanceId,
        hook: &Hook,
    ) -> Result<HookAnswer, AwsError> {
        let request = self
            .client
            .record_lifecycle_action_heartbeat()
            .auto_scaling_group_name(&hook.group)
            .lifecycle_hook_name(&hook.name)
            .set_lifecycle_action_token(hook.token.clone())
            .instance_id(instance.as_str());
        let request = request.customize().config_override(in_region_of(hook));
        match answer(
            call(
                "autoscaling:RecordLifecycleActionHeartbeat",
                &hook.group,
                TIMEOUT,
                request.send(),
            )
            .await,
        ) {
            Err(error) if error.fault == Fault::Denied => {
                self.said_refused.call_once(|| {
                    let consequence =
                        "hooks take no turns, and their drains must end before the hook times out";
                    warn!(
                        without = "heartbeats",
                        consequence,
                        error = error.to_string(),
                        "running without a permission"
                    );
                });
                Ok(HookAnswer::Refused)
            }
            other => other,
        }
    }

    pub async fn complete(
        &self,
        instance: &InstanceId,
        hook: &Hook,
    ) -> Result<HookAnswer, AwsError> {
        let request = self
            .client
            .complete_lifecycle_action()
            .auto_scaling_group_name(&hook.group)
            .lifecycle_hook_name(&hook.name)
            .set_lifecycle_action_token(hook.token.clone())
            .instance_id(instance.as_str())
            .lifecycle_action_result("CONTINUE");
        let request = request.customize().config_override(in_region_of(hook));
        answer(
            call("autoscaling:CompleteLifecycleAction", &hook.group, TIMEOUT, request.send()).await,
        )
    }
}

fn in_region_of(hook: &Hook) -> Builder {
    match &hook.region {
        Some(region) => Builder::new().region(Region::new(region.clone())),
        None => Builder::new(),
    }
}

fn answer<T>(result: Result<T, AwsError>) -> Result<HookAnswer, AwsError> {
    match result {
        Ok(_) => Ok(HookAnswer::Accepted),
        Err(error) if error.fault == Fault::Invalid => Ok(HookAnswer::Unknown),
        Err(error) => Err(error),
    }
}
