//! What each type in a handler's signature adds to its OpenAPI operation.

use actix_web::{
    Either, HttpRequest, HttpResponse,
    web::{Json, Path, Payload, Query},
};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::{
    access::Admitted,
    answer::{Accepted, Created, NoContent},
    body::Body,
};

/// An operation in the making.
pub(super) struct Operation<'a> {
    pub schemas: &'a mut SchemaGenerator,
    pub parameters: Vec<Value>,
    pub body: Option<Value>,
    pub responses: Map<String, Value>,
}

impl Operation<'_> {
    pub fn answers(&mut self, status: u16, content: Option<(&str, Value)>) {
        let reason = actix_web::http::StatusCode::from_u16(status).ok();
        let mut response = json!({ "description": reason.and_then(|it| it.canonical_reason()) });
        if let Some((media_type, schema)) = content {
            response["content"] = json!({ media_type: { "schema": schema } });
        }
        self.responses.insert(status.to_string(), response);
    }

    fn answers_json<T: JsonSchema>(&mut self, status: u16) {
        let schema = self.schemas.subschema_for::<T>().to_value();
        self.answers(status, Some(("application/json", schema)));
    }
}

/// An argument or a result of a handler.
pub(super) trait Describe {
    fn describe(_: &mut Operation<'_>) {}
}

impl Describe for Admitted {}
impl Describe for HttpRequest {}
impl Describe for HttpResponse {}
impl Describe for Payload {}
/// Its parameters are read from the route's path.
impl<T> Describe for Path<T> {}

impl<T: JsonSchema> Describe for Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        let object = T::json_schema(operation.schemas).to_value();
        for (name, schema) in object["properties"].as_object().into_iter().flatten() {
            let required =
                object["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
            let schema = without_null(schema.clone());
            let parameter =
                json!({ "name": name, "in": "query", "required": required, "schema": schema });
            operation.parameters.push(parameter);
        }
    }
}

/// A query leaves a parameter out, and has no way to write `null`.
fn without_null(mut schema: Value) -> Value {
    if let Some(types) = schema.get_mut("type").and_then(Value::as_array_mut) {
        types.retain(|name| name != "null");
    }
    if let Some(choices) = schema.get_mut("anyOf").and_then(Value::as_array_mut) {
        choices.retain(|choice| choice["type"] != "null");
    }
    if let Some(fields) = schema.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    schema
}

impl<T: JsonSchema> Describe for Body<T> {
    fn describe(operation: &mut Operation<'_>) {
        let required = T::json_schema(operation.schemas).get("required").is_some();
        let schema = operation.schemas.subschema_for::<T>();
        let content = json!({ "application/json": { "schema": schema } });
        operation.body = Some(json!({ "required": required, "content": content }));
    }
}

impl<T: JsonSchema> Describe for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers_json::<T>(200);
    }
}

impl<T: JsonSchema> Describe for Created<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers_json::<T>(201);
    }
}

impl<T: JsonSchema> Describe for Accepted<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers_json::<T>(202);
    }
}

impl Describe for NoContent {
    fn describe(operation: &mut Operation<'_>) {
        operation.answers(204, None);
    }
}

impl<A: Describe, B: Describe> Describe for Either<A, B> {
    fn describe(operation: &mut Operation<'_>) {
        <(A, B)>::describe(operation);
    }
}

/// Every operation has the same refusal.
impl<T: Describe, E> Describe for Result<T, E> {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
    }
}

impl Describe for () {}

macro_rules! tuples {
    ($(($($part:ident),+))+) => {$(
        impl<$($part: Describe),+> Describe for ($($part,)+) {
            fn describe(operation: &mut Operation<'_>) {
                $($part::describe(operation);)+
            }
        }
    )+};
}
tuples!((A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E));
