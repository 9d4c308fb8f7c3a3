use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::{DeleteMessageBatchRequestEntry, Message, MessageSystemAttributeName};
use stack::prelude::*;

#[tokio::test]
async fn a_long_poll_gets_a_message_which_comes_back_until_it_is_a_dead_letter() {
    let aws = Aws::start().await;
    let sqs = aws_sdk_sqs::Client::new(&config(aws.endpoint(), REGION));
    let url = sqs.get_queue_url().queue_name(Aws::QUEUE_NAME).send().await.unwrap().queue_url;
    let url = url.unwrap();
    aws.set_visibility_timeout(1);
    aws.set_redrive(2);

    let send_once_polled = async {
        eventually("a poll waits", async || !aws.calls_to("ReceiveMessage").is_empty()).await;
        aws.send_body("hello");
    };
    let (first, ()) = tokio::join!(receive(&sqs, &url, 20), send_once_polled);
    let second = receive(&sqs, &url, 20).await;
    aws.redeliver();
    let third = receive(&sqs, &url, 0).await;

    assert_eq!(first[0].body(), Some("hello"));
    assert_eq!(
        second[0].attributes().unwrap()[&MessageSystemAttributeName::ApproximateReceiveCount],
        "2"
    );
    assert!(third.is_empty());
    assert_eq!(aws.dead_letters()[0].body, "hello");
}

#[tokio::test]
async fn the_sdk_reads_the_queues_faults_as_aws_errors() {
    let aws = Aws::start().await;
    let sqs = aws_sdk_sqs::Client::new(&config(aws.endpoint(), REGION));

    let missing = sqs.get_queue_url().queue_name("other").send().await.unwrap_err();
    assert!(missing.into_service_error().is_queue_does_not_exist());

    aws.fail_times("*", AwsFault::AccessDenied, 1);
    let denied = sqs.receive_message().queue_url(aws.queue_url()).send().await.unwrap_err();
    assert_eq!(denied.code(), Some("AccessDenied"));

    aws.send_body("one");
    aws.send_body("two");
    aws.fail("DeleteMessageBatch", AwsFault::PartOfBatch);
    let mut batch = sqs.delete_message_batch().queue_url(aws.queue_url());
    for message in receive(&sqs, &aws.queue_url(), 0).await {
        let entry = DeleteMessageBatchRequestEntry::builder().set_id(message.message_id);
        batch = batch.entries(entry.set_receipt_handle(message.receipt_handle).build().unwrap());
    }
    assert_eq!(batch.send().await.unwrap().failed().len(), 1);
    assert_eq!(aws.messages().len(), 1);
}

#[tokio::test]
async fn a_hook_can_be_completed_once_and_only_in_its_own_region() {
    let aws = Aws::start().await;
    let hook = notice::terminate_hook(&new_instance_id()).with(json!({"region": "eu-west-1"}));
    aws.send(&hook);
    let complete = async |region| {
        aws_sdk_autoscaling::Client::new(&config(aws.endpoint(), region))
            .complete_lifecycle_action()
            .auto_scaling_group_name("workers")
            .lifecycle_hook_name("drain")
            .lifecycle_action_token(hook.hook_token().unwrap())
            .lifecycle_action_result("CONTINUE")
            .send()
            .await
    };

    assert_eq!(complete(REGION).await.unwrap_err().code(), Some("ValidationError"));
    complete("eu-west-1").await.unwrap();
    assert_eq!(complete("eu-west-1").await.unwrap_err().code(), Some("ValidationError"));
    assert_eq!(aws.hook(&hook).result.as_deref(), Some("CONTINUE"));
}

#[tokio::test]
async fn our_template_brings_a_back_dated_spot_warning_from_the_bus_to_its_queue() {
    let moto = Moto::start().await;
    let deployed = moto.deploy_template().await;
    let warning = notice::spot_warning(&new_instance_id()).ago(secs(90));

    moto.put_event(&warning).await;

    let sqs = aws_sdk_sqs::Client::new(&config(&moto.endpoint(), REGION));
    let messages = receive(&sqs, &deployed.queue_url, 20).await;
    let event: Value = messages[0].body().unwrap().parse().unwrap();
    for field in ["source", "detail-type", "time", "detail"] {
        assert_eq!(event[field], warning.event[field]);
    }
}

fn config(endpoint: &str, region: &'static str) -> SdkConfig {
    let credentials = Credentials::new("testing", "testing", None, None, "test");
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(endpoint)
        .region(Region::new(region))
        .retry_config(RetryConfig::disabled())
        .credentials_provider(aws_sdk_sqs::config::SharedCredentialsProvider::new(credentials))
        .build()
}

async fn receive(sqs: &aws_sdk_sqs::Client, url: &str, wait_seconds: i32) -> Vec<Message> {
    let request = sqs
        .receive_message()
        .queue_url(url)
        .max_number_of_messages(10)
        .message_system_attribute_names(MessageSystemAttributeName::All)
        .wait_time_seconds(wait_seconds);
    request.send().await.unwrap().messages.unwrap_or_default()
}
