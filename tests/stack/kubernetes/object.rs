//! A Kubernetes object as it was when read.

use std::fmt;
use std::ops::Deref;

use serde_json::Value;

/// Index it for any field that has no method: `node["spec"]["podCIDR"]`.
#[derive(Clone, PartialEq)]
pub struct Object(pub Value);

impl Object {
    pub fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self["metadata"]["uid"].as_str().unwrap_or_default()
    }

    /// Equal on two reads exactly if nobody changed the object between them.
    pub fn resource_version(&self) -> &str {
        self["metadata"]["resourceVersion"].as_str().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn is_deleting(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    pub fn condition(&self, kind: &str) -> Option<&Value> {
        let conditions = self["status"]["conditions"].as_array()?;
        conditions.iter().find(|condition| condition["type"] == kind)
    }

    /// Whether the condition, such as `Ready`, is `True`.
    pub fn is(&self, condition: &str) -> bool {
        self.condition(condition).is_some_and(|condition| condition["status"] == "True")
    }

    pub fn is_cordoned(&self) -> bool {
        self["spec"]["unschedulable"] == true
    }

    pub fn taints(&self) -> &[Value] {
        self["spec"]["taints"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn taint(&self, key: &str) -> Option<&Value> {
        self.taints().iter().find(|taint| taint["key"] == key)
    }

    /// The Node of a pod or of a Machine.
    pub fn node_name(&self) -> Option<&str> {
        let of_machine = self["status"]["nodeRef"]["name"].as_str();
        self["spec"]["nodeName"].as_str().or(of_machine)
    }

    /// The instance of a Node, a Machine or an AWSMachine.
    pub fn instance_id(&self) -> &str {
        let provider_id = self["spec"]["providerID"].as_str();
        provider_id
            .and_then(|id| id.rsplit('/').next())
            .or(self["spec"]["instanceID"].as_str())
            .unwrap_or_else(|| panic!("{} has no instance", self.name()))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = self.0.clone();
        if let Some(metadata) = shown["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
        write!(formatter, "{shown}")
    }
}
