//! `tunefleet token`.

use tunefleet_shared::wire::{NewToken, TokenId, TokenInfo};

use crate::args::{Token, TokenAction};
use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) async fn run(args: Token, output: Output) -> Result<(), Exit> {
    let client = args.connection.client()?;
    match args.action {
        TokenAction::Create { name, role } => {
            let created = client
                .create_token(&NewToken { name: name.unwrap_or_else(|| role.to_string()), role })
                .await?;
            output.print(&created, || created.token.clone());
        }
        TokenAction::List => {
            let tokens = client.tokens().await?;
            let row = |token: &TokenInfo| {
                let state = if token.revoked { "revoked" } else { "active" };
                [
                    token.id.to_string(),
                    token.name.clone(),
                    token.role.to_string(),
                    token.created.clone(),
                    state.into(),
                ]
            };
            output.print(&tokens, || {
                view::table(["id", "name", "role", "created", "state"], tokens.iter().map(row))
            });
        }
        TokenAction::Revoke { id } => {
            client.revoke_token(TokenId(id)).await?;
            output.print(&serde_json::json!({ "revoked": id }), || format!("token {id} is revoked"));
        }
    }
    Ok(())
}
