//! The code blocks of the README and docs/. The tests of both commands include this file.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

/// The programs that a command of the manual may use.
const PROGRAMS: [&str; 9] =
    ["growler", "cat", "cp", "echo", "export", "grep", "head", "mkdir", "printf"];

pub(crate) struct Page {
    /// The path from the repository's root.
    pub(crate) name: String,
    pub(crate) blocks: Vec<Block>,
}

pub(crate) struct Block {
    /// What follows the opening fence, such as `sh` or `rust,no_run`.
    pub(crate) language: String,
    pub(crate) text: String,
}

/// Which test runs a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Runner {
    Growler,
    GrowlerSql,
    /// The command uses a program that the tests may not run.
    Nobody,
}

/// One command of an `sh` block, on however many lines, without its comments.
pub(crate) struct ShellCommand {
    pub(crate) text: String,
    /// The page's earlier `export` commands.
    pub(crate) exports: String,
    pub(crate) runner: Runner,
}

pub(crate) fn pages() -> Vec<Page> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|it| it.unwrap().file_name());
    let docs = docs.map(|name| format!("docs/{}", name.display()));
    let names = docs.filter(|name| name.ends_with(".md")).chain(["README.md".to_owned()]);
    names.map(|name| Page::parse(&name, &fs::read_to_string(root.join(&name)).unwrap())).collect()
}

impl Page {
    pub(crate) fn parse(name: &str, text: &str) -> Self {
        let mut blocks = Vec::new();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if let Some(language) = line.trim().strip_prefix("```") {
                let body = lines.by_ref().take_while(|line| line.trim() != "```");
                let text = body.flat_map(|line| [line, "\n"]).collect();
                blocks.push(Block { language: language.to_owned(), text });
            }
        }
        Self { name: name.to_owned(), blocks }
    }

    /// The text of all the page's blocks in one language.
    pub(crate) fn code(&self, language: &str) -> String {
        let blocks = self.blocks.iter().filter(|block| block.language == language);
        blocks.map(|block| block.text.as_str()).collect()
    }

    pub(crate) fn commands(&self) -> Vec<ShellCommand> {
        let mut commands = Vec::new();
        let mut exports = String::new();
        for text in split_unquoted(&self.code("sh").replace("\\\n", " "), &['\n']) {
            let parts = split_unquoted(&text, &['|', '&', ';']);
            let is_allowed = |part: &String| PROGRAMS.contains(&program(part));
            let is_sql = |part: &String| {
                program(part) == "growler" && part.split_whitespace().any(|word| word == "sql")
            };
            let runner = match (parts.iter().all(is_allowed), parts.iter().any(is_sql)) {
                (false, _) => Runner::Nobody,
                (true, false) => Runner::Growler,
                (true, true) => Runner::GrowlerSql,
            };
            match runner != Runner::Nobody && program(&text) == "export" {
                true => exports += &format!("{text}\n"),
                false => commands.push(ShellCommand { text, exports: exports.clone(), runner }),
            }
        }
        commands
    }
}

/// The first word that does not set a variable.
fn program(command: &str) -> &str {
    command.split_whitespace().find(|word| !word.contains('=')).unwrap_or_default()
}

/// Splits shell text at the `separators` that are outside quotes. Drops comments and blank parts.
fn split_unquoted(text: &str, separators: &[char]) -> Vec<String> {
    let mut parts = vec![String::new()];
    let mut quote = None;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let part = parts.last_mut().unwrap();
        match (quote, c) {
            (None, '#') if part.is_empty() || part.ends_with(' ') => {
                while chars.next_if(|c| *c != '\n').is_some() {}
            }
            (None, _) if separators.contains(&c) => parts.push(String::new()),
            (None | Some('"'), '\\') => part.extend([c].into_iter().chain(chars.next())),
            (None, '\'' | '"') => {
                quote = Some(c);
                part.push(c);
            }
            _ => {
                quote = quote.filter(|quote| *quote != c);
                part.push(c);
            }
        }
    }
    parts.iter().map(|part| part.trim().to_owned()).filter(|part| !part.is_empty()).collect()
}

impl ShellCommand {
    /// Whether the command or its environment names a store or a server by URL.
    pub(crate) fn has_url(&self) -> bool {
        self.text.contains("://") || self.exports.contains("://")
    }

    /// A shell that runs the command in `folder`, in which `growler` runs `program`.
    ///
    /// A command with a URL is only parsed: an invalid `--option` stops it once its arguments have
    /// been accepted, and before it connects to anything.
    pub(crate) fn shell(&self, folder: &Path, program: &str) -> Command {
        let run = match self.has_url() {
            true => r#""$PROGRAM" "$@" --option x 2>&1 | tee /dev/stderr | grep -q 'takes KEY='"#,
            false => r#"exec "$PROGRAM" "$@""#,
        };
        shell(&format!("{}{}", self.exports, self.text), run, folder, program)
    }
}

/// A shell with no settings but those of a store on loopback, in which `growler` does `run`.
pub(crate) fn shell(script: &str, run: &str, folder: &Path, program: &str) -> Command {
    // A single command replaces the shell, so that killing the child stops a server.
    let body = format!(r#"if [ "$1" = sql ]; then shift; fi; {run}"#);
    let is_single = split_unquoted(script.lines().last().unwrap(), &['|', '&', ';']).len() == 1;
    let function = if is_single { format!("{{ {body}; }}") } else { format!("( {body} )") };
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("growler() {function}\n{script}")]);
    shell.current_dir(folder).stdin(Stdio::null()).env_clear();
    shell.env("HOME", folder).env("PATH", std::env::var("PATH").unwrap()).envs([
        ("PROGRAM", program),
        ("GROWLER_CONFIG", "config.toml"),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
    ]);
    shell
}

/// A `config.toml` in which the manual's catalog `prod` is a local SQLite file.
pub(crate) const CONFIG: &str =
    "[catalog.prod]\nuri = 'sqlite:catalog.db'\nwarehouse = 'lake'\ncatalog-name = 'default'";
