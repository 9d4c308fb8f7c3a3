//! aws-node-termination-handler's variables, read where they mean what ours do and ours is unset.

use std::env;

use clap::Command;

/// Our argument, and NTH's variable.
const FALLBACKS: [(&str, &str); 11] = [
    ("queue", "QUEUE_URL"),
    ("aws_endpoint", "AWS_ENDPOINT"),
    ("dry_run", "DRY_RUN"),
    ("cordon_only", "CORDON_ONLY"),
    ("exclude_from_load_balancers", "EXCLUDE_FROM_LOAD_BALANCERS"),
    ("out_of_service", "ENABLE_OUT_OF_SERVICE_TAINT"),
    ("hold", "COMPLETE_LIFECYCLE_ACTION_DELAY_SECONDS"),
    ("heartbeat_interval", "HEARTBEAT_INTERVAL"),
    ("log_level", "LOG_LEVEL"),
    ("pod_name", "POD_NAME"),
    ("pod_namespace", "NAMESPACE"),
];

pub fn read_variables_too(mut command: Command) -> Command {
    for (argument, variable) in FALLBACKS {
        // NTH's chart sets every variable, to "" or -1 where it is not in use.
        let in_use = env::var(variable).is_ok_and(|value| !["", "-1"].contains(&value.trim()));
        command = command.mut_arg(argument, |ours| {
            let is_set = ours.get_env().is_some_and(|name| env::var_os(name).is_some());
            if in_use && !is_set { ours.env(variable) } else { ours }
        });
    }
    if env::var("JSON_LOGGING").is_ok_and(|value| value.trim().eq_ignore_ascii_case("true")) {
        command = command.mut_arg("log_format", |format| format.default_value("json"));
    }
    command
}
