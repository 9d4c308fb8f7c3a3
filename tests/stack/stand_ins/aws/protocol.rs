//! AWS' two wire formats: JSON for SQS; forms in and XML out for Auto Scaling and EC2.

use axum::response::Response;
use http::HeaderMap;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::AwsFault;

#[derive(Clone, Debug)]
pub struct AwsCall {
    /// From the signature, such as `sqs`, `autoscaling` or `ec2`.
    pub service: String,
    /// From the signature.
    pub region: String,
    pub access_key: String,
    pub action: String,
    /// The JSON body, or the form's fields as an object of strings.
    pub params: Value,
    pub at: Timestamp,
    /// The fault that the call met.
    pub fault: Option<AwsFault>,
    pub(super) host: String,
    is_json: bool,
}

pub(super) struct Refusal {
    pub status: u16,
    /// The error's type in the JSON protocol.
    pub shape: &'static str,
    /// Its code in the older protocol, which SQS still sends in a header.
    pub code: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(status: u16, code: &'static str, message: impl ToString) -> Self {
        Self { status, shape: code, code, message: message.to_string() }
    }

    pub fn unknown_action(call: &AwsCall) -> Self {
        let message = format!("the stand-in has no {}:{}", call.service, call.action);
        Self::new(400, "InvalidAction", message)
    }
}

impl AwsCall {
    pub(super) fn read(headers: &HeaderMap, body: &str) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let target = header("x-amz-target");
        let params: Value = match target {
            Some(_) => serde_json::from_str(body).unwrap_or_default(),
            None => form_urlencoded::parse(body.as_bytes()).into_owned().collect(),
        };
        let action = target.and_then(|target| target.rsplit('.').next());
        // Credential=<key>/<date>/<region>/<service>/aws4_request
        let credential = header("authorization").and_then(|text| text.split_once("Credential="));
        let scope = |index| credential.and_then(|(_, scope)| scope.split('/').nth(index));
        Self {
            access_key: scope(0).unwrap_or_default().to_owned(),
            region: scope(2).unwrap_or_default().to_owned(),
            service: scope(3).unwrap_or_default().to_owned(),
            action: action.or(params["Action"].as_str()).unwrap_or_default().to_owned(),
            at: Timestamp::now(),
            fault: None,
            host: header("host").unwrap_or_default().to_owned(),
            is_json: target.is_some(),
            params,
        }
    }

    /// A result is JSON for SQS, and a string of XML for EC2. Auto Scaling's have no content.
    pub(super) fn respond(&self, outcome: Result<Value, Refusal>) -> Response {
        let content_type = if self.is_json { "application/x-amz-json-1.0" } else { "text/xml" };
        let mut response = Response::builder().header("content-type", content_type);
        let body = match outcome {
            Ok(result) if self.is_json => result.to_string(),
            Ok(Value::String(xml)) => format!("<{0}Response>{xml}</{0}Response>", self.action),
            Ok(_) => format!("<{0}Response><{0}Result/></{0}Response>", self.action),
            Err(Refusal { status, shape, code, message }) => {
                let party = if status < 500 { "Sender" } else { "Receiver" };
                response = response.status(status);
                if self.is_json {
                    response = response.header("x-amzn-query-error", format!("{code};{party}"));
                    json!({"__type": format!("com.amazonaws.sqs#{shape}"), "message": message})
                        .to_string()
                } else {
                    format!(
                        "<ErrorResponse><Error><Type>{party}</Type><Code>{code}</Code>\
                         <Message>{message}</Message></Error></ErrorResponse>"
                    )
                }
            }
        };
        response.body(body.into()).unwrap()
    }
}
