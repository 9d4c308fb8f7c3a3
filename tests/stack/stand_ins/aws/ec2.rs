//! `DescribeInstances` for one instance, with the fields that aws-node-termination-handler reads.

use std::collections::HashMap;

use serde_json::Value;

use super::protocol::{AwsCall, Refusal};
use crate::fixtures::REGION;

/// The XML of each instance, by ID. While there is none, EC2 is refused like any other service.
#[derive(Default)]
pub(super) struct Instances(HashMap<String, String>);

impl Instances {
    pub fn add(&mut self, instance: &str, node: &str, tag: &str) {
        let xml = format!(
            "<instanceId>{instance}</instanceId>\
             <instanceType>m6i.large</instanceType>\
             <instanceState><code>16</code><name>running</name></instanceState>\
             <privateDnsName>{node}</privateDnsName>\
             <placement><availabilityZone>{REGION}a</availabilityZone></placement>\
             <tagSet><item><key>{tag}</key><value>true</value></item></tagSet>"
        );
        self.0.insert(instance.to_owned(), xml);
    }

    pub fn answer(&self, call: &AwsCall) -> Result<Value, Refusal> {
        if self.0.is_empty() || call.action != "DescribeInstances" {
            return Err(Refusal::unknown_action(call));
        }
        let asked_for = call.params["InstanceId.1"].as_str().unwrap_or_default();
        let reservation = self.0.get(asked_for).map_or_else(String::new, |xml| {
            format!("<item><instancesSet><item>{xml}</item></instancesSet></item>")
        });
        Ok(format!("<reservationSet>{reservation}</reservationSet>").into())
    }
}
