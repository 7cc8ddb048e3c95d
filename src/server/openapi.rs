//! `GET /openapi.json`, made from the route table.

use std::cell::OnceCell;

use actix_web::{HttpRequest, HttpResponse, http::header::ContentType, web::Bytes};
use schemars::{Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value, json};

use super::{
    describe::Operation,
    endpoint::{Endpoint, Need},
    failure::Refusal,
};
use crate::types::Event;

/// One worker's copy of the document, made when it is first asked for.
pub(super) struct Document {
    pub prefix: String,
    pub table: fn() -> Vec<Endpoint>,
    pub text: OnceCell<Bytes>,
}

pub(super) async fn document(request: HttpRequest) -> HttpResponse {
    let document = request.app_data::<Document>().expect("`Api::scope` adds it");
    let text = document.text.get_or_init(|| document.build().to_string().into());
    HttpResponse::Ok().content_type(ContentType::json()).body(text.clone())
}

impl Document {
    fn build(&self) -> Value {
        let mut schemas = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into())
            .with_transform(RecursiveTransform(plain_description))
            .into_generator();
        let mut paths = json!({});
        for endpoint in (self.table)().iter().filter(|endpoint| endpoint.is_listed) {
            let method = endpoint.method.as_str().to_ascii_lowercase();
            paths[endpoint.path][method] = operation(endpoint, &mut schemas);
        }
        let refusal = json!({
            "description": "A refusal, which has changed nothing.",
            "content": { "application/json": { "schema": schemas.subschema_for::<Refusal>() } },
        });
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": env!("CARGO_PKG_NAME"),
                "version": env!("CARGO_PKG_VERSION"),
                "description": env!("CARGO_PKG_DESCRIPTION"),
            },
            "servers": [{ "url": if self.prefix.is_empty() { "/" } else { &self.prefix } }],
            "paths": paths,
            "components": {
                "schemas": schemas.take_definitions(true),
                "responses": { "Refusal": refusal },
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            },
        })
    }
}

fn operation(endpoint: &Endpoint, schemas: &mut SchemaGenerator) -> Value {
    let in_path = endpoint.path.split(['{', '}']).skip(1).step_by(2).map(|name| {
        let schema = json!({ "type": "string", "minLength": 1 });
        json!({ "name": name, "in": "path", "required": true, "schema": schema })
    });
    let mut operation =
        Operation { schemas, parameters: in_path.collect(), body: None, responses: Map::new() };
    (endpoint.describe)(&mut operation);
    for &(status, media_type) in &endpoint.produces {
        let schema = match media_type {
            "application/json" => json!({ "type": "object" }),
            "text/event-stream" => json!({
                "description": "The `data` of each frame that has no name.",
                "type": "string",
                "contentSchema": operation.schemas.subschema_for::<Event>(),
            }),
            _ => json!({ "type": "string" }),
        };
        operation.answers(status, Some((media_type, schema)));
    }
    let Operation { parameters, body, mut responses, .. } = operation;
    responses.insert("default".into(), json!({ "$ref": "#/components/responses/Refusal" }));
    let security = match endpoint.need {
        Need::Public => json!([]),
        need => json!([{ "token": Vec::from_iter(need.scope()) }]),
    };
    let name: Vec<_> = endpoint.handler.split("::").skip(2).collect();
    let mut described = json!({
        "operationId": name.join("_"),
        "tags": Vec::from_iter(name.first()),
        "summary": endpoint.summary,
        "security": security,
        "parameters": parameters,
        "responses": responses,
    });
    if let Some(body) = body {
        described["requestBody"] = body;
    }
    described
}

/// A doc comment goes on, after its first paragraph, about the Rust API.
fn plain_description(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        let first = description.split("\n\n").next().unwrap_or_default();
        *description = first.replace('\n', " ");
    }
}
