//! moto, for the path that the stand-in queue leaves out: our CloudFormation template, and an
//! event that goes through its EventBridge rule. It is slow to start and to answer.

use aws_sdk_eventbridge::config::{BehaviorVersion, Credentials, Region};
use aws_sdk_eventbridge::primitives::DateTime;
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use http::{Request, Uri};

use crate::fixtures::REGION;
use crate::fixtures::notice::Notice;
use crate::host::locks::Port;
use crate::host::process::Process;
use crate::host::workdir::Workdir;
use crate::host::{self, in_repository, tool};
use crate::spotdrain::FAKE_KEY;

const TEMPLATE: &str = "infra/cloudformation/spotdrain.yaml";

pub struct Moto {
    _process: Process,
    port: Port,
    _workdir: Workdir,
}

/// The outputs of our template.
#[derive(Clone, Debug)]
pub struct Deployed {
    pub queue_url: String,
    pub queue_arn: String,
}

impl Moto {
    pub async fn start() -> Self {
        let (workdir, port) = (Workdir::new("moto"), Port::reserve());
        let mut command = Process::command(&tool("moto_server"), &workdir);
        command.args(["--host", "127.0.0.1", "--port", &port.number.to_string()]);
        let mut process = Process::spawn("moto", command, &workdir);
        process.until_it_prints("Running on").await;
        Self { _process: process, port, _workdir: workdir }
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port.number)
    }

    /// Creates a stack from the template that users deploy.
    pub async fn deploy_template(&self) -> Deployed {
        let template = std::fs::read_to_string(in_repository(TEMPLATE)).unwrap();
        self.cloudformation("CreateStack", &[("TemplateBody", &template)]).await;
        let described = self.cloudformation("DescribeStacks", &[]).await;
        let output = |key: &str| {
            let mut members = described.split("<member>");
            let member = members.find(|member| element(member, "OutputKey") == Some(key));
            let value = member.and_then(|member| element(member, "OutputValue"));
            value.unwrap_or_else(|| panic!("the stack has no output {key}: {described}")).to_owned()
        };
        // moto writes AWS' own host into this output, and nothing may be pointed there.
        let url: Uri = output("QueueUrl").parse().unwrap();
        Deployed {
            queue_url: format!("{}{}", self.endpoint(), url.path()),
            queue_arn: output("QueueArn"),
        }
    }

    /// Puts a notice on the default event bus. Unlike AWS, moto lets anyone speak as `aws.ec2`.
    pub async fn put_event(&self, notice: &Notice) {
        let config = aws_sdk_eventbridge::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .endpoint_url(self.endpoint())
            .region(Region::new(REGION))
            .credentials_provider(Credentials::new(FAKE_KEY, FAKE_KEY, None, None, "stack"))
            .build();
        let event = &notice.event;
        let entry = PutEventsRequestEntry::builder()
            .set_source(event["source"].as_str().map(str::to_owned))
            .set_detail_type(event["detail-type"].as_str().map(str::to_owned))
            .set_resources(serde_json::from_value(event["resources"].clone()).ok())
            .time(DateTime::from_secs(notice.time().as_second()))
            .detail(event["detail"].to_string())
            .build();
        let client = aws_sdk_eventbridge::Client::from_conf(config);
        let answer = client.put_events().entries(entry).send().await.unwrap();
        assert_eq!(answer.failed_entry_count(), 0, "{answer:?}");
    }

    /// Two calls are not worth compiling CloudFormation's SDK. moto reads the service and the
    /// region from the signature's header, and checks nothing.
    async fn cloudformation(&self, action: &str, fields: &[(&str, &str)]) -> String {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("Action", action),
                ("Version", "2010-05-15"),
                ("StackName", "spotdrain"),
            ])
            .extend_pairs(fields)
            .finish();
        let scope = format!("{FAKE_KEY}/20200101/{REGION}/cloudformation/aws4_request");
        let request = Request::post(self.endpoint())
            .header("content-type", "application/x-www-form-urlencoded")
            .header("authorization", format!("AWS4-HMAC-SHA256 Credential={scope}, Signature=0"))
            .body(form)
            .unwrap();
        let (status, body) = host::http::send(request).await.expect("moto does not answer");
        assert_eq!(status, 200, "moto refused {action}: {body}");
        body
    }
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(rest.split_once('<')?.0)
}
