//! Links in `warren ctl` and in the metrics.

use super::*;
use crate::ctl::{assert_fails, ctl, ctl_json};

#[test]
fn links_are_set_listed_restarted_and_deleted_from_the_command_line() -> Outcome {
    let (broker, channel) = start_with("prometheus.tcp.port = 0");
    let shovel = local_shovel(NONE)["value"].to_string();
    ctl(&broker, &format!("set_parameter shovel s '{shovel}'"));
    let upstream = json!({"uri": format!("amqp://a:{PASSWORD}@127.0.0.1:{}", broker.ports[0])});
    let said = ctl(
        &broker,
        &format!("set_parameter federation-upstream u '{upstream}'"),
    );
    assert!(!said.contains(PASSWORD), "{said}");
    ctl(
        &broker,
        r#"set_policy p amq.topic '{"federation-upstream": "u"}'"#,
    );
    await_links(&broker.http(), "/shovels", 1, is_running);
    channel.fill("from", ["a", "b"])?;
    await_links(&broker.http(), "/shovels", 1, |it| it["forwarded"] == 2);
    await_links(&broker.http(), "/federation-links", 1, |it| {
        it["status"] == "error"
    });

    let shovel = &ctl_json(&broker, "shovel_status")[0];
    assert!(
        shovel["state"] == "running" && shovel["source_queue"] == "from",
        "{shovel}"
    );
    let link = &ctl_json(&broker, "federation_status --only-down")[0];
    assert!(
        link["exchange"] == "amq.topic" && link["error"].to_string().contains("403"),
        "{link}"
    );
    let metrics = Http::anonymous(broker.ports_for("Prometheus")[0]);
    let text =
        ["", "/per-object"].map(|path| metrics.send(&format!("GET /metrics{path}"), "").body);
    for line in [
        "warren_links_running{kind=\"shovel\"} 1\n",
        "warren_links_running{kind=\"exchange\"} 0\n",
        "warren_link_messages_forwarded_total{kind=\"shovel\"} 2\n",
        "warren_links{kind=\"exchange\",vhost=\"/\",name=\"amq.topic\",upstream=\"u\",",
    ] {
        assert!(text.concat().contains(line), "no {line}");
    }

    ctl(&broker, &format!("restart_federation_link {}", link["id"]));
    ctl(&broker, "restart_shovel s");
    await_links(&broker.http(), "/shovels", 1, |it| {
        is_running(it) && it["forwarded"] == 0
    });
    ctl(&broker, "delete_shovel s");
    await_links(&broker.http(), "/shovels", 0, |_| true);
    for line in [
        "restart_shovel s",
        "delete_shovel s",
        "restart_federation_link 0",
    ] {
        assert_fails(&broker, line, 69, "was not found");
    }
    Ok(())
}
