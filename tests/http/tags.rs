//! Every route against every tag.

use super::*;

const TAGS: [&str; 5] = [
    "none",
    "management",
    "policymaker",
    "monitoring",
    "administrator",
];

/// On each line are the tag that is needed, the status for those who have it, a request and its
/// body. Together the lines leave things as they found them.
const ROUTES: &str = r#"
management 200 GET /overview
management 200 GET /whoami
management 200 GET /extensions
management 200 GET /version
management 200 GET /feature-flags
management 200 GET /deprecated-features
management 200 GET /deprecated-features/used
management 200 GET /cluster-name
administrator 204 PUT /cluster-name {"name": "shop"}
monitoring 200 GET /nodes
monitoring 200 GET /nodes/NODE
monitoring 200 GET /nodes/NODE/memory
monitoring 200 GET /storage
monitoring 200 GET /watermarks
administrator 204 PUT /watermarks {"disk_free_limit": {"absolute": "1MB"}}
administrator 204 PUT /log/level {"level": "info"}
administrator 204 POST /log/reopen
administrator 403 POST /stop
administrator 200 GET /all-configuration
administrator 200 GET /definitions
administrator 200 GET /definitions/%2F
administrator 204 POST /definitions {"queues": []}
administrator 204 POST /definitions/%2F {"queues": []}
management 200 GET /aliveness-test/%2F
management 200 GET /healthchecks/node
management 200 GET /healthchecks/node/NODE
management 200 GET /health/checks/virtual-hosts
management 200 GET /health/checks/is-in-service
management 200 GET /health/checks/ready-to-serve-clients
management 200 GET /health/checks/node-is-quorum-critical
management 200 GET /health/checks/metadata-store/initialized
management 200 GET /health/checks/metadata-store/initialized/with-data
management 200 GET /health/checks/certificate-expiration/1/days
management 200 GET /health/checks/below-node-connection-limit
management 200 GET /health/checks/alarms
management 200 GET /health/checks/local-alarms
management 503 GET /health/checks/port-listener/1
management 200 GET /health/checks/protocol-listener/amqp

management 200 GET /connections
management 200 GET /vhosts/%2F/connections
management 200 GET /channels
management 200 GET /vhosts/%2F/channels
management 200 GET /consumers
management 200 GET /consumers/%2F
monitoring 200 GET /connections/CONNECTION
monitoring 200 GET /connections/CONNECTION/channels
monitoring 200 GET /channels/CONNECTION%20(1)
monitoring 200 GET /connections/username/guest
administrator 204 DELETE /connections/CONNECTION
administrator 204 DELETE /connections/username/guest

management 201 PUT /exchanges/%2F/e {"type": "fanout"}
management 201 PUT /queues/%2F/q {}
management 201 POST /bindings/%2F/e/e/q/q {"routing_key": "k"}
management 201 POST /bindings/%2F/e/amq.direct/e/e {"routing_key": "k"}
management 200 GET /exchanges
management 200 GET /exchanges/%2F
management 200 GET /exchanges/%2F/e
management 200 GET /exchanges/%2F/e/bindings/source
management 200 GET /exchanges/%2F/e/bindings/destination
management 200 GET /queues
management 200 GET /queues/detailed
management 200 GET /queues/%2F
management 200 GET /queues/%2F/q
management 200 GET /queues/%2F/q/bindings
management 200 GET /bindings
management 200 GET /bindings/%2F
management 200 GET /bindings/%2F/e/e/q/q
management 200 GET /bindings/%2F/e/e/q/q/k
management 200 GET /bindings/%2F/e/amq.direct/e/e
management 200 GET /bindings/%2F/e/amq.direct/e/e/k
management 200 POST /exchanges/%2F/e/publish {"routing_key": "", "payload": ""}
management 200 POST /queues/%2F/q/get {"ackmode": "ack_requeue_true"}
management 200 POST /queues/%2F/q/browse {}
management 202 POST /queues/%2F/q/move {"to_queue": "kept"}
management 202 POST /queues/%2F/q/delete {}
management 200 GET /jobs
management 200 GET /jobs/JOB
management 204 DELETE /jobs/JOB
administrator 202 POST /backup {"directory": "BACKUP"}
management 204 DELETE /queues/%2F/q/contents
management 204 DELETE /bindings/%2F/e/e/q/q/k
management 204 DELETE /bindings/%2F/e/amq.direct/e/e/k
management 204 DELETE /queues/%2F/q
management 204 DELETE /exchanges/%2F/e

management 200 GET /vhosts
administrator 201 PUT /vhosts/v
administrator 200 GET /vhosts/%2F
administrator 204 POST /vhosts/v/deletion/protection
administrator 204 DELETE /vhosts/v/deletion/protection
administrator 201 PUT /users/u {"password": "p", "tags": ""}
administrator 200 GET /users
administrator 200 GET /users/guest
administrator 200 GET /users/without-permissions
administrator 200 GET /auth/hash_password/p
administrator 201 PUT /permissions/v/u {"configure": "", "write": "", "read": ""}
administrator 201 PUT /topic-permissions/v/u {"exchange": "a", "write": "", "read": ""}
administrator 201 PUT /topic-permissions/v/u {"exchange": "b", "write": "", "read": ""}
administrator 200 GET /permissions
administrator 200 GET /permissions/v/u
administrator 200 GET /vhosts/v/permissions
administrator 200 GET /users/u/permissions
administrator 200 GET /topic-permissions
administrator 200 GET /topic-permissions/v/u
administrator 200 GET /vhosts/v/topic-permissions
administrator 200 GET /users/u/topic-permissions
administrator 204 DELETE /topic-permissions/v/u/a
administrator 204 DELETE /topic-permissions/v/u
administrator 204 DELETE /permissions/v/u
administrator 204 PUT /user-limits/u/max-channels {"value": 1}
management 200 GET /user-limits
management 200 GET /user-limits/u
administrator 204 DELETE /user-limits/u/max-channels
administrator 204 DELETE /users/u
administrator 204 POST /users/bulk-delete {"users": ["u"]}
administrator 204 DELETE /vhosts/v

policymaker 201 PUT /policies/%2F/p {"pattern": "x", "definition": {"max-length": 1}}
management 200 GET /policies
management 200 GET /policies/%2F
policymaker 200 GET /policies/%2F/p
policymaker 204 DELETE /policies/%2F/p
administrator 201 PUT /operator-policies/%2F/p {"pattern": "x", "definition": {"max-length": 1}}
management 200 GET /operator-policies
management 200 GET /operator-policies/%2F
administrator 200 GET /operator-policies/%2F/p
administrator 204 DELETE /parameters/operator_policy/%2F/p
administrator 201 PUT /parameters/operator_policy/%2F/p {"value": {"pattern": "x", "definition": {"max-length": 1}}}
administrator 204 DELETE /operator-policies/%2F/p
policymaker 201 PUT /parameters/policy/%2F/p {"value": {"pattern": "x", "definition": {"max-length": 1}}}
policymaker 204 DELETE /parameters/policy/%2F/p
policymaker 200 GET /parameters
policymaker 200 GET /parameters/vhost-limits
policymaker 200 GET /parameters/vhost-limits/%2F
policymaker 200 GET /parameters/vhost-limits/%2F/limits
policymaker 201 PUT /global-parameters/g {"value": 1}
policymaker 200 GET /global-parameters
policymaker 200 GET /global-parameters/g
policymaker 204 DELETE /global-parameters/g
administrator 204 PUT /global-parameters/cluster_name {"value": "shop"}
administrator 204 PUT /vhost-limits/%2F/max-connections {"value": 9}
management 200 GET /vhost-limits
management 200 GET /vhost-limits/%2F
administrator 204 DELETE /vhost-limits/%2F/max-connections
"#;

#[test]
fn each_route_admits_exactly_the_tags_that_it_should() {
    let broker = Broker::start("");
    let admin = broker.http();
    admin.put("/queues/%2F/kept", NONE).expect(201);
    let limit = json!({"value": 100});
    admin.put("/vhost-limits/%2F/max-queues", limit).expect(204);
    let _channel = broker.raw();
    let connection = segment(&admin.column("/connections", "name")[0]);
    let node = segment(&admin.get("/overview")["node"]);
    let backup = broker.path("backup").display().to_string();

    for tag in TAGS {
        let (http, mut job) = (add_user(&broker, tag, tag), "1".to_owned());
        for line in ROUTES.lines().filter(|line| !line.is_empty()) {
            let line = line
                .replace("NODE", &node)
                .replace("CONNECTION", &connection);
            let line = line.replace("BACKUP", &backup).replace("JOB", &job) + " ";
            let [needed, status, method, path, body] = Vec::from_iter(line.splitn(5, ' '))[..]
            else {
                panic!("{line}");
            };
            let is_admitted = [needed, "administrator"].contains(&tag)
                || (needed == "management" && tag != "none");
            let answer = http.send(&format!("{method} /api{path}"), body);
            let expected = if is_admitted { status } else { "401" };
            assert_eq!(
                answer.status.to_string(),
                expected,
                "{tag}: {line}: {answer:?}"
            );
            if answer.status == 202 {
                job = answer.expect(202)["id"].to_string();
            }
        }
    }
}

#[test]
fn management_sees_its_own_and_monitoring_sees_all_but_the_insides_of_vhosts() -> Outcome {
    let (broker, _guests) = start();
    let admin = broker.http();
    admin.put("/vhosts/other", NONE).expect(201);
    admin.put("/queues/other/secret", NONE).expect(201);
    let message = json!({"routing_key": "secret", "payload": ""});
    admin
        .post("/exchanges/other/amq.default/publish", message)
        .expect(200);
    let policy = json!({"pattern": "", "definition": {"max-length": 5}});
    admin.put("/policies/other/p", policy.clone()).expect(201);
    let job = admin.post("/queues/other/secret/delete", json!({"ids": []}));
    let job = format!("/jobs/{}", job.expect(202)["id"]);
    let [own, all] = ["policymaker", "monitoring"].map(|tag| add_user(&broker, tag, tag));
    let _channel = Connection::open(broker.ports[0], "policymaker", "policymaker", "/")?.channel();

    for (path, field, of_own, of_all) in [
        ("/vhosts", "name", json!(["/"]), json!(["/", "other"])),
        ("/queues", "name", json!([]), json!([])),
        ("/bindings", "destination", json!([]), json!([])),
        ("/policies", "name", json!([]), json!([])),
        (
            "/connections?sort=user",
            "user",
            json!(["policymaker"]),
            json!(["guest", "policymaker"]),
        ),
        (
            "/channels?sort=user",
            "user",
            json!(["policymaker"]),
            json!(["guest", "policymaker"]),
        ),
    ] {
        assert_eq!(
            [own.column(path, field), all.column(path, field)],
            [of_own, of_all],
            "{path}"
        );
    }
    let totals =
        |count| json!({"queue_totals": {"messages": count}, "object_totals": {"queues": count}});
    assert_has(&own.get("/overview"), totals(0));
    assert_has(&all.get("/overview"), totals(1));
    own.call("GET", "/queues/other/secret", NONE).expect(401);
    own.put("/policies/other/p", policy).expect(401);
    all.call("GET", &job, NONE).expect(404);
    for path in [
        "/queues/other/secret",
        "/queues/other/secret/bindings",
        "/exchanges/other",
        "/consumers/other",
    ] {
        all.call("GET", path, NONE).expect(401);
    }
    // To see a queue is not to read it.
    grant(&admin, "other", "monitoring", "");
    all.get("/queues/other/secret");
    all.post("/queues/other/secret/browse", NONE).expect(401);
    all.delete("/queues/other/secret/contents").expect(401);

    let name = segment(&own.column("/connections", "name")[0]);
    own.delete(&format!("/connections/{name}")).expect(204);
    Ok(())
}

#[test]
fn permissions_hold_over_http_as_over_amqp() {
    let broker = Broker::start("");
    let (admin, user) = (broker.http(), add_user(&broker, "app", "administrator"));
    admin.delete("/permissions/%2F/app").expect(204);
    user.put("/queues/%2F/app.q", NONE).expect(401);
    grant(&admin, "%2F", "app", "^app");
    user.put("/queues/%2F/app.q", NONE).expect(201);
    admin.put("/queues/%2F/q", NONE).expect(201);
    let message = json!({"routing_key": "q", "payload": ""});
    for (method, path, body) in [
        ("PUT", "/queues/%2F/other", NONE),
        ("DELETE", "/queues/%2F/q", NONE),
        ("DELETE", "/queues/%2F/q/contents", NONE),
        ("POST", "/bindings/%2F/e/amq.direct/q/app.q", NONE),
        ("POST", "/exchanges/%2F/amq.default/publish", message),
        (
            "POST",
            "/queues/%2F/q/get",
            json!({"ackmode": "ack_requeue_true"}),
        ),
        ("POST", "/queues/%2F/q/browse", NONE),
        ("POST", "/queues/%2F/q/delete", NONE),
        ("POST", "/queues/%2F/app.q/move", json!({"to_queue": "q"})),
    ] {
        user.call(method, path, body)
            .expect_refusal(401, "refused for user 'app'");
    }
}
