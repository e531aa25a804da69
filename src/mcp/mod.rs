//! `ascender mcp`: commands as tools, on stdin and stdout, with one role's rights.

mod tool;

use ascender_actors::model::text::headline;
use ascender_actors::model::{Code, Fault, Result, Role};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};

use crate::client::{Client, parse};
use crate::node::reply::Envelope;
use crate::node::{interruption, runtime};
use tool::Tool;

const INSTRUCTIONS: &str = "Ascender improves a git repository, and keeps only what its own gates and measurements \
    prove. Each tool answers with `ok`, and a failure has an `error` whose `hint` says what to do.";

struct Server {
    role: Role,
    client: Client,
    /// Other roles' too, so that a refusal can say why.
    tools: Vec<Tool>,
}

pub fn serve(role: Role, client: Client) -> Result<()> {
    let server = Server { role, client: client.acting_as(role), tools: Tool::all()? };
    let (stop, runtime) = (interruption()?, runtime()?);
    let session = async {
        match server.serve((tokio::io::stdin(), tokio::io::stdout())).await {
            Ok(running) => running.waiting().await.map(drop).map_err(Fault::internal),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(why) => Err(Fault::new(
                Code::Usage,
                format!("no MCP session began: {}", headline(&why.to_string(), 200)),
                "have an MCP client start this command",
            )),
        }
    };
    let outcome = runtime.block_on(stop.run_until_cancelled(session));
    // A read of stdin cannot be called off.
    runtime.shutdown_background();
    outcome.unwrap_or(Ok(()))
}

impl Server {
    async fn carry_out(&self, tool: &Tool, arguments: JsonObject) -> Result<Value> {
        if !tool.row.is_offered_to(self.role) {
            let message = format!("`{}` is not a tool for the role {}", tool.listing.name, self.role);
            return Err(Fault::new(Code::PeerRefused, message, "ask the owner to start `mcp` with another --role"));
        }
        let (args, client) = (tool.command_line(arguments)?, self.client.clone());
        // A text of `-` is looked for on stdin, and so stays what it is.
        let reply = tokio::task::spawn_blocking(move || client.send_with_stdin(args, "-".into())).await;
        parse(&reply.map_err(Fault::internal)?)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("ascender", env!("CARGO_PKG_VERSION")))
            .with_instructions(format!("{INSTRUCTIONS} You have the role {}.", self.role))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let offered = self.tools.iter().filter(|tool| tool.row.is_offered_to(self.role));
        Ok(ListToolsResult::with_all_items(offered.map(|tool| tool.listing.clone()).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(format!("there is no tool `{}`", headline(&call.name, 100)), None);
        let tool = self.tools.iter().find(|tool| tool.listing.name == call.name).ok_or_else(unknown)?;
        let outcome = self.carry_out(tool, call.arguments.unwrap_or_default()).await;
        let envelope = outcome.unwrap_or_else(|fault| json!(Envelope::<()>::new(None, Some(&fault))));
        let result = if envelope["ok"] == true { CallToolResult::structured } else { CallToolResult::structured_error };
        Ok(result(envelope).into())
    }
}
