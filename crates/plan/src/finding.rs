//! A fault in a table's layout, and what mends it.

use std::fmt;

use serde::Serialize;

/// Something that keeps queries from skipping files, or makes a table slow or large.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Finding {
    /// A fixed name to match on, such as `wide-bounds`.
    pub kind: &'static str,
    /// What was found, with its figures.
    pub evidence: String,
    /// What to do about it; none if nothing would help.
    pub remedy: Option<String>,
    /// The commands that do that, for a shell.
    pub commands: Vec<String>,
}

impl Finding {
    /// A finding with no remedy.
    #[doc(hidden)]
    pub fn new(kind: &'static str, evidence: impl Into<String>) -> Self {
        Self { kind, evidence: evidence.into(), remedy: None, commands: Vec::new() }
    }

    /// The finding with this remedy.
    #[must_use]
    #[doc(hidden)]
    pub fn remedy(self, remedy: impl Into<String>, commands: impl Into<Vec<String>>) -> Self {
        Self { remedy: Some(remedy.into()), commands: commands.into(), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.evidence)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "\n{remedy}."))?;
        self.commands.iter().try_for_each(|command| write!(f, "\n  {command}"))
    }
}

/// Writes the `growler` commands for one table.
#[derive(Clone, Debug)]
pub struct Commands(String);

impl Commands {
    /// `table` is the arguments that name the table.
    pub fn new(table: &[impl AsRef<str>]) -> Self {
        Self(shell_words(table))
    }

    /// The command `verb` on the table, with each of `arguments` quoted as a shell needs it.
    pub fn run(&self, verb: &str, arguments: &[&str]) -> String {
        format!("growler {verb} {} {}", self.0, shell_words(arguments)).trim_end().to_owned()
    }
}

fn shell_words(words: &[impl AsRef<str>]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=,@+".contains(c);
    let quoted = words.iter().map(AsRef::as_ref).map(|word| match word {
        _ if !word.is_empty() && word.chars().all(is_plain) => word.to_owned(),
        _ if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) => {
            format!("\"{word}\"")
        }
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    });
    quoted.collect::<Vec<_>>().join(" ")
}
