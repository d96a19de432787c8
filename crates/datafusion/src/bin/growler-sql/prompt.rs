//! The interactive SQL prompt of `growler-sql`.

use datafusion::error::Result;
use growler_datafusion::Session;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::output::{self, Format, external};
use crate::script;

pub(crate) async fn run(session: &Session, format: Format) -> Result<()> {
    let mut editor = DefaultEditor::new().map_err(external)?;
    let mut text = String::new();
    eprintln!("End a statement with `;`. Ctrl-C stops one, and Ctrl-D leaves.");
    loop {
        match editor.readline(if text.is_empty() { "growler> " } else { "         " }) {
            Ok(line) if text.is_empty() && is_exit_command(&line) => return Ok(()),
            Ok(line) => text = text + &line + "\n",
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(external(error)),
        }
        if script::is_finished(&text) {
            let statements = std::mem::take(&mut text);
            editor.add_history_entry(statements.trim()).map_err(external)?;
            if let Err(error) = script::run(session, &statements, format).await {
                output::report(&error);
            }
        }
    }
}

fn is_exit_command(line: &str) -> bool {
    matches!(line.trim().trim_end_matches(';'), "exit" | "quit" | "\\q")
}
