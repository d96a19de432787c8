//! Turning recommended fixes into `growler` command lines. A finding is a problem that a command
//! such as `growler doctor` has found in a table, and its actions are the recommended fixes.

use std::path::Path;

use growler::Finding;
use growler_plan::Action;
use serde_json::{Value as Json, json};

/// Builds `growler` command lines for one table, quoted for a shell.
pub(crate) struct Commands {
    /// The arguments that name the table and its catalog.
    table: Vec<String>,
}

impl Commands {
    pub(crate) fn new(table: &Path, catalog_arguments: Vec<String>) -> Self {
        Self { table: [table.display().to_string()].into_iter().chain(catalog_arguments).collect() }
    }

    /// Returns the command line `growler <verb> <table> <arguments>`.
    pub(crate) fn line(&self, verb: &str, arguments: &[&str]) -> String {
        let words = self.table.iter().map(String::as_str).chain(arguments.iter().copied());
        format!("growler {verb} {}", words.map(quoted).collect::<Vec<_>>().join(" "))
    }

    /// Returns the command line that carries out `action`.
    pub(crate) fn word(&self, action: &Action) -> String {
        match action {
            Action::SetProperties(properties) => {
                let settings = properties.iter().map(|(key, value)| format!("{key}={value}"));
                let settings: Vec<String> = settings.collect();
                self.line("alter", &Vec::from_iter(settings.iter().flat_map(|it| ["--set", it])))
            }
            Action::SetLayout { partition_by, sort_by } => {
                let mut arguments = vec!["--partition-by", partition_by];
                arguments.extend(sort_by.iter().flat_map(|order| ["--sort-by", order]));
                self.line("alter", &arguments)
            }
            Action::Repartition(spec) => {
                let alter = self.line("alter", &["--partition-by", spec]);
                format!("{alter} && {}", self.word(&Action::Compact))
            }
            Action::Compact => self.line("compact", &[]),
            Action::CompactAll => self.line("compact", &["--all"]),
            Action::ClusterBy(column) => self.line("compact", &["--cluster-by", column]),
            Action::Expire => self.line("expire", &[]),
            Action::ExpireAllBut(count) => {
                self.line("expire", &["--older-than", "0s", "--keep", &count.to_string()])
            }
            Action::Index => self.line("index", &[]),
            Action::Clean => self.line("clean", &[]),
            Action::ExportStrays(filter) => {
                self.line("scan", &["--where", filter, "--output", "strays.parquet"])
            }
            Action::Delete(filter) => self.line("delete", &["--where", filter]),
            Action::RunDoctor => self.line("doctor", &[]),
        }
    }

    /// Converts `findings` to JSON. Each finding's actions appear as command lines, under the key
    /// `commands`.
    pub(crate) fn to_json(&self, findings: &[Finding]) -> Json {
        let each = findings.iter().map(|Finding { kind, evidence, remedy, actions, .. }| {
            let commands: Vec<String> = actions.iter().map(|action| self.word(action)).collect();
            json!({"kind": kind, "evidence": evidence, "remedy": remedy, "commands": commands})
        });
        each.collect()
    }
}

fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) {
        format!("\"{word}\"")
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn actions_become_commands_that_a_shell_reads_back() {
        let commands = Commands::new(Path::new("my t"), Vec::new());
        let settings = [("a".into(), "truncate(16)".into()), ("b".into(), "true".into())];
        let cases = [
            (
                Action::SetProperties(settings.into()),
                "alter 'my t' --set 'a=truncate(16)' --set b=true",
            ),
            (
                Action::Repartition(String::new()),
                "alter 'my t' --partition-by '' && growler compact 'my t'",
            ),
            (Action::CompactAll, "compact 'my t' --all"),
            (Action::ExpireAllBut(50), "expire 'my t' --older-than 0s --keep 50"),
            (Action::Delete("d < '2020'".into()), r#"delete 'my t' --where "d < '2020'""#),
            (Action::ClusterBy(r#""it's""#.into()), r#"compact 'my t' --cluster-by '"it'\''s"'"#),
        ];
        for (action, expected) in cases {
            assert_eq!(commands.word(&action), format!("growler {expected}"));
        }
    }
}
