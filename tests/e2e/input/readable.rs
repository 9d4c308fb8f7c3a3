//! Messages that can be read, however untidy, needless or far from home.

use stack::fixtures::worker::Treatment::*;
use stack::fixtures::worker::*;
use stack::prelude::*;

use super::MESSAGES;
use crate::notices::{RETIREMENT, deadline_of, hard, hours, scheduled};

#[tokio::test]
async fn a_message_that_needs_no_action_or_is_from_elsewhere_is_deleted_with_the_reason() {
    let stack = Stack::start().await;
    let bystander = worker_without_machine("bystander").create(&stack).await;
    let warned = worker_without_machine("warned").create(&stack).await;
    let launch = stack.spotdrain().flag("--account", ACCOUNT);
    let spotdrain = launch.flag("--region", REGION).start().await;
    let health = |fields| scheduled(&bystander, RETIREMENT, hours(1)).detail(fields).body();
    let warning = |fields| notice::spot_warning(bystander.id()).with(fields).body();

    let bodies = [
        (notice::hook_test_notification().to_string(), "TEST_NOTIFICATION"),
        (health(json!({"service": "RDS"})), "rds"),
        (health(json!({"eventTypeCategory": "issue"})), "issue"),
        (warning(json!({"source": "aws.s3"})), "aws.s3"),
        (warning(json!({"source": ""})), "no action"),
        (warning(json!({"detail-type": "EBS Snapshot Notification"})), "snapshot"),
        (notice::state_change(bystander.id(), "dozing").body(), "dozing"),
        (notice::state_change(bystander.id(), "").body(), "state"),
        ("{}".to_owned(), "no source"),
    ];
    for (body, cause) in &bodies {
        let line = spotdrain.handling_of(&stack.aws, body).await;
        assert_eq!(line["outcome"], "ignored", "{line:?}");
        assert!(line["reason"].as_str().unwrap().contains(cause), "{line:?}");
    }

    stack.aws.until_queue_is_empty().await;
    assert_eq!(spotdrain.metric(MESSAGES, &[]).await, bodies.len() as f64);
    assert!(stack.management().writes().is_empty());

    let warning = notice::spot_warning(bystander.id());
    let flat_hook = notice::terminate_hook(bystander.id()).flat();
    for (notice, field, elsewhere) in [
        (warning.clone(), "account", "210987654321"),
        (warning.clone(), "region", "eu-west-1"),
        (warning.through_sns(), "region", "eu-west-1"),
        (flat_hook, "account", "210987654321"),
    ] {
        let body = notice.with(json!({field: elsewhere})).body();
        let line = spotdrain.handling_of(&stack.aws, body).await;
        assert_eq!(line["outcome"], "refused", "{line:?}");
        let reason = line["reason"].as_str().unwrap();
        assert!(reason.contains(elsewhere) && reason.contains(&format!("--{field}")), "{reason}");
    }
    stack.aws.send(&notice::spot_warning(warned.id()));

    stack.aws.until_queue_is_empty().await;
    expect(&[(&bystander, LeftAlone), (&warned, Drained)]).await;
}

#[tokio::test]
async fn an_untidy_event_reads_like_a_clean_one_and_a_bad_time_falls_back_to_that_of_sqs() {
    let stack = Stack::start().await;
    type Write = fn(Notice) -> String;
    let forms: [(&str, Write); 7] = [
        ("sns", |warning| warning.through_sns().body()),
        ("bom", |warning| format!("\u{feff}{}", warning.body())),
        ("indented", |warning| format!("\n  {:#}\n\n", warning.event).replace('\n', "\r\n")),
        ("put-events", |warning| {
            let event = &warning.event;
            json!({
                "Source": event["source"],
                "DetailType": event["detail-type"],
                "Time": event["time"],
                "Detail": event["detail"].to_string(),
            })
            .to_string()
        }),
        ("padded-id", |warning| {
            let padded = format!(" {}\n", warning.event["detail"]["instance-id"].as_str().unwrap());
            warning.detail(json!({"instance-id": padded})).body()
        }),
        ("odd-fields", |warning| {
            warning.with(json!({"version": 7, "id": null, "resources": "none"})).body()
        }),
        // As much as SQS carries.
        ("huge", |warning| warning.with(json!({"note": "x".repeat(1_048_000)})).body()),
    ];
    let mut workers = Vec::new();
    for (name, _) in forms {
        workers.push(worker_without_machine(name).create(&stack).await);
    }
    let times = [json!(null), json!("yesterday"), json!(Timestamp::now() + hours(1))];
    let mut undated = Vec::new();
    for number in 0..times.len() {
        undated.push(worker_without_machine(&format!("undated-{number}")).create(&stack).await);
    }
    let spotdrain = stack.spotdrain().start().await;

    for (worker, (name, write)) in workers.iter().zip(forms) {
        let warning = notice::spot_warning(worker.id()).ago(secs(10));
        let deadline = hard(warning.deadline());
        let line = spotdrain.handling_of(&stack.aws, write(warning)).await;
        assert_eq!(line["outcome"], "recorded", "{name}: {line:?}");
        assert_eq!(deadline_of(&spotdrain, worker).await, deadline, "{name}");
    }
    expect(&workers.iter().map(|worker| (worker, Drained)).collect::<Vec<_>>()).await;

    let sent_at = Timestamp::now() - secs(40);
    for (worker, time) in undated.iter().zip(times) {
        let warning = notice::spot_warning(worker.id()).with(json!({"time": time}));
        stack.aws.send_body_at(warning.body(), sent_at);
        assert_eq!(deadline_of(&spotdrain, worker).await, hard(sent_at + secs(120)), "{time}");
    }
}
