//! Exporting and importing definitions.

use super::*;

/// In the form that RabbitMQ exports. The hash is of `test12`.
fn shop() -> Json {
    json!({
        "rabbit_version": "4.2.5",
        "vhosts": [{"name": "shop", "metadata": {"description": "Sales", "tags": ["a"]}}],
        "users": [{
            "name": "app", "tags": ["management"], "limits": {"max-channels": 5},
            "password_hash": "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR",
            "hashing_algorithm": "rabbit_password_hashing_sha256",
        }],
        "permissions": [{"user": "app", "vhost": "shop", "configure": "^a", "write": "", "read": ".*"}],
        "topic_permissions": [{"user": "app", "vhost": "shop", "exchange": "e", "write": "{username}", "read": ""}],
        "global_parameters": [{"name": "colours", "value": ["red", {"dark": true}]}],
        "parameters": [{"vhost": "shop", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 9}}],
        "policies": [{"vhost": "shop", "name": "p", "pattern": "^q", "apply-to": "queues", "priority": 1, "definition": {"max-length": 3}}],
        "exchanges": [{"vhost": "shop", "name": "e", "type": "topic", "durable": true, "auto_delete": true, "arguments": {}}],
        "queues": [{"vhost": "shop", "name": "q", "durable": true, "arguments": {"x-queue-type": "quorum"}}],
        "bindings": [{"vhost": "shop", "source": "e", "destination": "q", "destination_type": "queue", "routing_key": "#", "arguments": {}}],
    })
}

#[test]
fn export_gives_another_broker_the_same_definitions_and_passwords() -> Outcome {
    let mut first = Broker::start("");
    first.http().post("/definitions", shop()).expect(204);
    first.crash().declare_queue("own", "exclusive", NONE)?;
    let channel = first.channel();
    channel.declare_queue("bound", "exclusive", NONE)?;
    channel.bind("bound", "amq.direct", "", NONE)?;
    let export = first.http().get("/definitions");
    for section in [
        "topic_permissions",
        "global_parameters",
        "parameters",
        "policies",
        "exchanges",
        "queues",
        "bindings",
    ] {
        assert_has(&export[section], shop()[section].clone());
    }
    assert_has(&export["users"][0], shop()["users"][0].clone());
    assert_has(&export["vhosts"][1], shop()["vhosts"][0].clone());

    let mut second = Broker::with_definitions("", &export);
    second.launch();
    assert_eq!(second.http().get("/definitions"), export);
    second.http_as("app", "test12").get("/queues/shop/q");
    second
        .http()
        .post("/definitions", export.clone())
        .expect(204);
    assert_eq!(second.http().get("/definitions"), export);
    Ok(())
}

#[test]
fn one_vhost_is_copied_to_another() {
    let broker = Broker::start("");
    let http = broker.http();
    http.post("/definitions", shop()).expect(204);
    let export = http.get("/definitions/shop");
    assert!(export["users"].is_null() && export["queues"][0]["vhost"].is_null());
    http.post("/definitions/copy", export.clone()).expect(400);
    http.put("/vhosts/copy", NONE).expect(201);
    let saved_on_windows = format!("\u{feff}{export:#}").replace('\n', "\r\n");
    http.send("POST /api/definitions/copy", &saved_on_windows)
        .expect(204);
    assert_eq!(http.get("/definitions/copy"), export);
}

#[test]
fn bad_entry_is_named_and_nothing_is_applied() -> Outcome {
    let mut broker = Broker::start("");
    let http = broker.http();
    // The refused files replace what is here, bind to it, and add to it.
    let mut present = shop();
    (present["queues"], present["bindings"]) = (json!([]), json!([]));
    http.post("/definitions", present).expect(204);
    let before = http.get("/definitions");

    let mut file = shop();
    file["vhosts"] = json!([{"name": "shop", "description": "Other"}, {"name": "new"}]);
    file["users"] = json!([{"name": "app", "limits": {"max-channels": 1}}, {"name": "new"}]);
    file["permissions"][0]["read"] = "".into();
    file["topic_permissions"][0]["exchange"] = "other".into();
    file["global_parameters"][0]["value"] = 1.into();
    file["policies"][0]["priority"] = 2.into();
    for (section, entry, cause) in [
        (
            "queues",
            json!({"vhost": "shop", "name": "bad", "arguments": {"x-expires": 0}}),
            "queues[1]: invalid arg 'x-expires' for queue 'bad'",
        ),
        ("queues", json!({"name": "bad"}), "queues[1] \\\"bad\\\""),
        (
            "bindings",
            json!({"vhost": "shop", "source": "e", "destination": "gone", "destination_type": "queue"}),
            "bindings[1]: no queue 'gone'",
        ),
        (
            "parameters",
            json!({"vhost": "gone", "component": "vhost-limits", "name": "limits", "value": {}}),
            "parameters[1]: no vhost 'gone'",
        ),
    ] {
        let mut file = file.clone();
        file[section].as_array_mut().unwrap().push(entry);
        http.post("/definitions", file).expect_refusal(400, cause);
        assert_eq!(http.get("/definitions"), before, "{cause}");
    }
    http.put("/cluster-name", json!({"name": "to force a sync"}))
        .expect(204);
    http.delete("/global-parameters/cluster_name").expect(204);
    broker.crash();
    assert_eq!(broker.http().get("/definitions"), before);
    Ok(())
}

#[test]
fn form_with_a_file_is_imported_and_a_download_is_named() {
    let broker = Broker::start("");
    let http = broker.http();
    let form = http.with_header("Content-Type", "multipart/form-data; boundary=edge");
    let send = |field: &str| {
        let head = format!("Content-Disposition: form-data; name=\"{field}\"; filename=\"a\"");
        let body = format!("--edge\r\n{head}\r\n\r\n{}\r\n--edge--\r\n", shop());
        form.send("POST /api/definitions", &body)
    };
    send("other").expect_refusal(400, "called file");
    send("file").expect(204);
    http.get("/queues/shop/q");
    let head = http
        .call("GET", "/definitions?download=a%22%0A.json", NONE)
        .head;
    assert!(head.contains("filename=\"a__.json\""), "{head}");
}

#[test]
fn queue_limit_holds_for_an_import_unless_that_replaces_it() {
    let broker = Broker::start("");
    let http = broker.http();
    http.post("/definitions", shop()).expect(204);
    let queues = Json::from_iter((0..40).map(|it| json!({"name": format!("q{it}")})));
    let mut file = json!({"queues": queues});
    (http.post("/definitions/shop", file.clone())).expect_refusal(400, "queues[8]: cannot declare");
    file["parameters"] = shop()["parameters"].take();
    file["parameters"][0]["value"]["max-queues"] = 50.into();
    http.post("/definitions/shop", file).expect(204);
    assert_eq!(http.get("/overview")["object_totals"]["queues"], 41);
}

#[test]
fn directory_of_files_is_loaded_by_name() {
    let mut broker = Broker::new("load_definitions = {dir}/all");
    std::fs::create_dir(broker.path("all")).unwrap();
    assert!(broker.refusal().contains("no *.json file"));
    broker.write("all/1.json", shop().to_string());
    let queues = json!({"queues": [{"vhost": "shop", "name": "later"}]});
    broker.write("all/2.json", queues.to_string());
    broker.write("all/notes.txt", "not JSON");
    broker.launch();
    broker.http_as("app", "test12").get("/queues/shop/later");
}
