//! A link may do no more than the users who set it up, and gives no password away.

use super::*;
use crate::tls::{Site, authority, issue};

/// The policymaker `maker` may use the queues `from` and `to` in the vhost `team`, and nothing in `/`.
fn with_maker() -> Outcome<(Broker, Http, Channel)> {
    let (broker, channel) = start();
    let http = broker.http();
    put(&http, "/vhosts/team", NONE);
    put(
        &http,
        "/users/maker",
        json!({"password": PASSWORD, "tags": "policymaker"}),
    );
    let own = "^(from|to|amq.default)$";
    put(
        &http,
        "/permissions/team/maker",
        json!({"configure": own, "write": own, "read": own}),
    );
    channel.queue("from", NONE)?;
    channel.fill("from", ["private"])?;
    let maker = broker.http_as("maker", PASSWORD);
    Ok((broker, maker, channel))
}

#[test]
fn shovel_reaches_no_vhost_that_its_author_cannot() -> Outcome {
    let (broker, maker, channel) = with_maker()?;
    let (path, refusal) = ("/parameters/shovel/team/s", "may not connect to vhost");
    let from = |uri: &str| local_shovel(json!({"src-uri": uri, "dest-uri": "amqp:///team"}));
    (maker.put("/parameters/shovel/%2F/s", from("amqp:///team"))).expect(401);
    for uri in ["amqp://", "amqp:///%2F", "amqp://guest:guest@"] {
        maker.put(path, from(uri)).expect_refusal(400, refusal);
    }
    (maker.put(path, from("amqp://guest@/team"))).expect_refusal(400, "only an administrator");
    // With no credentials, this logs in as guest, and from the broker's own machine.
    put(
        &maker,
        path,
        from(&format!("amqp://127.0.0.1:{}", broker.ports[0])),
    );
    await_reason(&broker, refusal);

    let exported = broker.http().get("/definitions");
    broker.http().delete("/vhosts/team").expect(204);
    await_links(&broker.http(), "/shovels", 0, |_| true);
    broker.http().post("/definitions", exported).expect(204);
    await_reason(&broker, refusal);
    assert_eq!(channel.depth("from")?, 1);
    Ok(())
}

#[test]
fn link_lends_no_loopback_user_to_a_policymaker() -> Outcome {
    let (broker, maker, _) = with_maker()?;
    let (admin, port) = (broker.http(), broker.ports[0]);
    let channel = Connection::open(port, "guest", "guest", "team")?.channel();
    channel.queue("other", NONE)?;
    channel.fill("other", ["private"])?;
    let path = "/parameters/shovel/team/s";
    let from = |uri: &str| {
        local_shovel(json!({"src-uri": uri, "src-queue": "other", "dest-uri": "amqp:///team"}))
    };
    for uri in [
        "amqp://guest:guest@/team",
        &format!("amqp://127.0.0.1:{port}/team"),
    ] {
        put(&maker, path, from(uri));
        await_reason(&broker, "can only connect from loopback");
        maker.delete(path).expect(204);
        await_links(&admin, "/shovels", 0, |_| true);
    }
    assert_eq!(channel.depth("other")?, 1);
    put(&admin, path, from("amqp://guest:guest@/team"));
    channel.wait_for_depth("to", 1);
    Ok(())
}

#[test]
fn federation_reaches_no_vhost_that_any_of_its_authors_cannot() -> Outcome {
    let (broker, maker, _channel) = with_maker()?;
    let admin = broker.http();
    put(&admin, "/queues/team/from", NONE);
    put(
        &admin,
        "/parameters/federation-upstream/team/root",
        json!({"value": {"uri": "amqp://"}}),
    );
    let federate = |http: &Http, definition: Json| {
        put(
            http,
            "/policies/team/p",
            json!({"pattern": "^from$", "definition": definition}),
        )
    };
    let await_refusal = || {
        await_links(&admin, "/federation-links", 1, |it| {
            it["error"].to_string().contains("may not connect")
        })
    };
    federate(&maker, json!({"federation-upstream": "root"}));
    await_refusal();
    federate(&admin, json!({"federation-upstream": "root"}));
    await_links(&admin, "/federation-links", 1, is_running);
    put(
        &maker,
        "/parameters/federation-upstream-set/team/set",
        json!({"value": [{"upstream": "root"}]}),
    );
    federate(&admin, json!({"federation-upstream-set": "set"}));
    await_refusal();
    Ok(())
}

#[test]
fn local_link_has_the_permissions_of_its_author() -> Outcome {
    let (mut broker, maker, _) = with_maker()?;
    let set = |maker: &Http, keys: Json| {
        let ends = json!({"src-uri": "amqp:///team", "dest-uri": "amqp:///team"});
        put(
            maker,
            "/parameters/shovel/team/s",
            local_shovel(merged(ends, keys)),
        );
    };
    put(
        &broker.http(),
        "/queues/team/other",
        json!({"durable": true}),
    );
    set(&maker, json!({"src-queue": "other"}));
    await_reason(
        &broker,
        "read access to queue 'other' in vhost 'team' refused for user 'maker'",
    );
    broker.crash();
    await_reason(&broker, "refused for user 'maker'");

    set(&broker.http_as("maker", PASSWORD), NONE);
    await_links(&broker.http(), "/shovels", 1, is_running);
    assert_eq!(
        broker.http().column("/vhosts/team/connections", "user"),
        json!(["maker", "maker"])
    );
    let channel = Connection::open(broker.ports[0], "guest", "guest", "team")?.channel();
    channel.publish_with(
        "",
        "from",
        persistent().with_user_id("guest").finish(),
        "signed",
    )?;
    await_reason(&broker, "user_id property set to 'guest'");
    broker.http().delete("/users/maker").expect(204);
    await_reason(&broker, "no longer exists");
    set(&broker.http(), NONE);
    channel.wait_for_depth("to", 1);
    Ok(())
}

#[test]
fn passwords_are_shown_only_in_the_parameter_and_to_its_author_or_an_administrator() -> Outcome {
    let (broker, maker, _channel) = with_maker()?;
    let secret = format!(
        "amqp://nobody:{PASSWORD}@127.0.0.1:{}/team",
        broker.ports[0]
    );
    let admin = broker.http();
    put(
        &admin,
        "/parameters/shovel/team/s",
        local_shovel(json!({"src-uri": [secret]})),
    );
    put(
        &admin,
        "/parameters/federation-upstream/team/u",
        json!({"value": {"uri": secret}}),
    );
    let policy = json!({"pattern": "amq.direct", "definition": {"federation-upstream": "u"}});
    put(&admin, "/policies/team/p", policy);
    await_reason(&broker, "ACCESS_REFUSED");
    await_links(&maker, "/federation-links", 1, |it| it["status"] == "error");
    let paths = [
        "/shovels",
        "/federation-links",
        "/connections",
        "/consumers",
    ];
    let shown = paths.map(|path| admin.get(path).to_string()).concat();
    let parameters = maker.get("/parameters").to_string();
    assert!(parameters.contains("127.0.0.1"));
    assert!(!(shown + &parameters + &broker.log()).contains(PASSWORD));
    assert!(admin.get("/definitions").to_string().contains(PASSWORD));
    Ok(())
}

#[test]
fn tls_checks_the_peer_unless_told_not_to() -> Outcome {
    let site = Site::start(
        "ssl_options.verify = verify_peer
        ssl_options.fail_if_no_peer_cert = false
        auth_mechanisms.3 = AMQPLAIN
        ssl_cert_login_from = common_name",
    );
    let (runner, _channel) = start();
    let (certificate, key) = issue("guest", &site.root);
    runner.write("own.pem", certificate.pem());
    runner.write("own.key", key.serialize_pem());
    runner.write("root.pem", site.root.pem());
    runner.write("other.pem", authority("other", None).pem());
    let (named, external) = (
        "cacertfile={}root.pem&server_name_indication=broker.test",
        "auth_mechanism=external",
    );
    for (options, fault) in [
        ("server_name_indication=broker.test", Some("UnknownIssuer")),
        (named, None),
        (
            "cacertfile={}other.pem&server_name_indication=broker.test",
            Some("UnknownIssuer"),
        ),
        ("verify=verify_none&auth_mechanism=amqplain", None),
        ("cacertfile={}root.pem", Some("not valid for name")),
        (
            &format!("{named}&certfile={{}}own.pem&keyfile={{}}own.key&{external}"),
            None,
        ),
        ("cacertfile={}own.key", Some("holds no PEM certificate")),
        // It looks like an empty file, and reads as hundreds of GiB.
        (
            "cacertfile=/proc/self/pagemap",
            Some("pagemap\": it holds no PEM certificate"),
        ),
    ] {
        let options = options.replace("{}", runner.path("").to_str().unwrap());
        let uri = format!("amqps://127.0.0.1:{}?{options}", site.broker.ports[1]);
        set_shovel(&runner, json!({"src-uri": uri}));
        match fault {
            Some(fault) => await_reason(&runner, fault),
            None => await_links(&runner.http(), "/shovels", 1, is_running),
        };
    }
    Ok(())
}
