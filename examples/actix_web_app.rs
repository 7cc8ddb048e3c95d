//! turnlane inside an actix-web application, behind the application's own routes.
//!
//! The example starts the server, plays a customer who corrects an order while the agent is busy
//! with it, and stops. Run it with `cargo run --example actix_web_app`.

use std::{net::TcpListener, sync::Arc};

use actix_web::{App, HttpServer, error, get, post, web};
use serde_json::Value;
use tokio::sync::Notify;
use turnlane::{
    BoxError, Builder, Config, Error, Handle, Model, ModelOutput, ModelRequest, Receipt, ToolCall,
    ToolSpec, async_trait, tool_fn,
};

/// Takes a message, and says at once what was done with it.
#[post("/chats/{chat}")]
async fn send(
    agent: web::Data<Handle>,
    chat: web::Path<String>,
    text: String,
) -> actix_web::Result<web::Json<Receipt>> {
    Ok(web::Json(agent.submit(&*chat, text).await.map_err(to_http)?))
}

/// Waits for the reply to one message.
#[get("/chats/{chat}/{id}")]
async fn reply(
    agent: web::Data<Handle>,
    path: web::Path<(String, String)>,
) -> actix_web::Result<String> {
    let (chat, id) = path.into_inner();
    let outcome = agent.outcome(&chat, id).await.map_err(to_http)?;
    let reply = agent.reply(&chat, &outcome).await.map_err(to_http)?;
    Ok(reply.map(|reply| reply.text.to_string()).or(outcome.explain()).unwrap_or_default())
}

fn to_http(refusal: Error) -> actix_web::Error {
    match refusal {
        Error::Invalid(_) | Error::TooLarge { .. } => error::ErrorBadRequest(refusal),
        Error::NotFound(_) => error::ErrorNotFound(refusal),
        _ => error::ErrorServiceUnavailable(refusal),
    }
}

/// Stands in for a language model: it checks the stock, then orders what it heard last.
struct Clerk;

#[async_trait]
impl Model for Clerk {
    async fn complete(
        &self,
        request: ModelRequest<'_>,
        output: &mut ModelOutput<'_>,
    ) -> Result<Vec<ToolCall>, BoxError> {
        if let [_, .., latest] = request.messages {
            output.write(&format!("Ordered: {}", latest.text()))?;
            return Ok(Vec::new());
        }
        Ok(vec![ToolCall::new("check_stock", &serde_json::json!({}))])
    }
}

/// Lets the customer below act while the tool is running.
#[derive(Default)]
struct Warehouse {
    asked: Notify,
    answered: Notify,
}

#[actix_web::main]
async fn main() -> Result<(), BoxError> {
    let warehouse = Arc::new(Warehouse::default());
    let check_stock = tool_fn(ToolSpec::new("check_stock", "Asks the warehouse."), {
        let warehouse = warehouse.clone();
        move |_: Value, _| {
            let warehouse = warehouse.clone();
            async move {
                warehouse.asked.notify_one();
                warehouse.answered.notified().await;
                Ok("in stock".into())
            }
        }
    });

    // Start turnlane once, outside the closure that each worker runs, and share its handle.
    let state = tempfile::tempdir()?;
    let builder = Builder::new(Config::default()).state_dir(state.path());
    let agent = builder.model(Clerk).tool(check_stock).start().await?;
    let data = web::Data::new(agent.clone());

    // These routes trust every caller. A real application authenticates first, and then calls
    // through `agent.with_authority(...)`.
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/chats/ann", listener.local_addr()?);
    let app = move || App::new().app_data(data.clone()).service(send).service(reply);
    let server = HttpServer::new(app).workers(2).listen(listener)?.run();
    let control = server.handle();
    actix_web::rt::spawn(server);

    customer(&url, &warehouse).await?;

    // Stop taking requests first, then let the runs drain.
    control.stop(false).await;
    agent.shutdown().await;
    Ok(())
}

async fn customer(url: &str, warehouse: &Warehouse) -> Result<(), BoxError> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let say = async |text: &'static str| {
        let receipt: Receipt = client.post(url).body(text).send().await?.json().await?;
        println!("{text:?}: {}", receipt.disposition);
        Ok::<_, BoxError>(receipt)
    };

    let order = say("two red chairs").await?;
    assert_eq!(order.disposition, turnlane::Disposition::Started);

    warehouse.asked.notified().await;
    let correction = say("two blue chairs").await?;
    assert_eq!(correction.disposition, turnlane::Disposition::Steering);
    warehouse.answered.notify_one();

    // One run took both messages, so one reply answers both.
    for receipt in [order, correction] {
        let answer =
            client.get(format!("{url}/{}", receipt.status.id)).send().await?.text().await?;
        println!("{answer}");
        assert_eq!(answer, "Ordered: two blue chairs");
    }

    let empty = client.post(url).body("").send().await?;
    assert_eq!(empty.status(), 400);
    assert_eq!(empty.text().await?, "the text is empty");
    Ok(())
}
