//! The OpenAPI document, against real answers.

use agora_core::plan::Action;
use serde_json::{Value, json};

use crate::fixture::{OPERATOR, TestRelay, about, answer, comment};

const JSON: &str = "application/json";

fn operations(document: &Value) -> impl Iterator<Item = (&String, &String, &Value)> {
    let paths = document["paths"].as_object().unwrap().iter();
    paths.flat_map(|(path, item)| {
        item.as_object().unwrap().iter().map(move |(method, one)| (path, method, one))
    })
}

#[tokio::test]
async fn no_body_is_a_bare_object() {
    let document = TestRelay::start().await.read("/v1/openapi.json").await;
    let mut bare = Vec::new();
    for (path, method, operation) in operations(&document) {
        let bodies =
            operation["responses"].as_object().unwrap().values().chain([&operation["requestBody"]]);
        let schemas = bodies.map(|body| &body["content"][JSON]["schema"]);
        let is_bare =
            |schema: &&Value| schema["type"] == "object" && schema["properties"].is_null();
        bare.extend(schemas.filter(is_bare).map(|_| format!("{method} {path}")));
    }
    assert_eq!(bare, [""; 0]);
}

#[tokio::test]
async fn every_answer_to_a_read_has_the_members_that_are_described_and_no_others() {
    let relay = TestRelay::start().await;
    let id = relay.publish(comment("t", "rain").with("record/about", about("x"))).await;
    relay.relay.moderate(relay.publish(comment("t", "spam")).await, Action::Hide).await.unwrap();
    answer(relay.post("topics/t/records").body("{")).await;

    let mut document = relay.read("/v1/openapi.json").await;
    for (name, schema) in document["components"]["schemas"].as_object_mut().unwrap() {
        if name != "Record" && schema["properties"].is_object() {
            schema["additionalProperties"] = false.into();
        }
    }
    let mut checked = 0;
    for (path, _, operation) in operations(&document).filter(|(_, method, _)| *method == "get") {
        let described = &operation["responses"]["200"]["content"][JSON]["schema"];
        let target = path
            .replace("{key}", "t")
            .replace("{kind}/{id}", "thing/x")
            .replace("{id}", &id.to_string());
        if described.is_null() || target.contains('{') {
            continue;
        }
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        let schema = json!({ "allOf": [described], "components": document["components"] });
        compiler.add_resource("urn:body", schema).unwrap();
        let schema = compiler.compile("urn:body", &mut schemas).unwrap();
        for target in
            [target.clone(), format!("{target}?topic=t"), format!("{target}?prefix=&with=replies")]
        {
            for request in [relay.get(&target), relay.get(&target).bearer_auth(OPERATOR)] {
                let (200, body) = answer(request).await else { continue };
                schemas
                    .validate(&body, schema)
                    .unwrap_or_else(|error| panic!("{target}: {error:#}"));
                checked += 1;
            }
        }
    }
    assert!(checked > 50, "only {checked} answers");
}
