//! A folder in which to run the binary, and checks of what it printed.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value as Json;
use tempfile::TempDir;

pub(crate) const GROWLER: &str = env!("CARGO_BIN_EXE_growler");

/// A file or folder of the repository.
pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub(crate) fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// The files at any depth of a folder, which need not exist.
pub(crate) fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path());
    let mut files: Vec<_> = paths
        .flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] })
        .collect();
    files.sort();
    files
}

/// The working folder of one test.
pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With the table `t`, made from this CSV.
    pub(crate) fn with_table(csv: &str, create_options: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("first.csv", csv);
        sandbox.run(&format!("append t first.csv --create {create_options}")).succeeds();
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn files(&self, folder: &str) -> Vec<PathBuf> {
        files_below(&self.path(folder))
    }

    #[cfg(unix)]
    pub(crate) fn write_script(&self, name: &str, body: &str) {
        // Written by another process: a file that this one has open, and hands to a child, cannot be run.
        self.write("script.txt", format!("#!/bin/sh\n{body}\n"));
        let install = r#"mkdir -p "$(dirname "$0")" && cp script.txt "$0" && chmod +x "$0""#;
        assert!(
            Command::new("sh")
                .args(["-c", install, name])
                .current_dir(self.path(""))
                .status()
                .unwrap()
                .success()
        );
    }

    /// `line` is split at spaces, except within double quotes.
    pub(crate) fn command(&self, line: &str) -> Command {
        let words = line.split('"').enumerate().flat_map(|(index, part)| match index % 2 {
            0 => part.split_whitespace().collect(),
            _ => vec![part],
        });
        let mut command = Command::new(GROWLER);
        command.args(words).current_dir(self.0.path());
        command.env("XDG_CONFIG_HOME", self.path(".config")).env_remove("GROWLER_CATALOG");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Outcome {
        self.run_with_stdin(line, b"")
    }

    pub(crate) fn run_with_stdin(&self, line: &str, stdin: &[u8]) -> Outcome {
        Self::finish(self.command(line), line, stdin)
    }

    /// Runs on two threads, and is killed past `mebibytes` of memory or a minute of CPU time.
    #[cfg(unix)]
    pub(crate) fn run_capped(&self, mebibytes: usize, line: &str) -> Outcome {
        self.run_after(&format!("ulimit -d {} && ulimit -t 60", mebibytes << 10), line)
    }

    /// Runs on two threads, in a shell that has run `caps`.
    #[cfg(unix)]
    pub(crate) fn run_after(&self, caps: &str, line: &str) -> Outcome {
        let caps = format!("{caps} && exec \"$@\"");
        let (plain, mut capped) = (self.command(line), Command::new("sh"));
        capped.args(["-c", &caps, "sh"]).arg(plain.get_program()).args(plain.get_args());
        capped.args(["--threads", "2"]).current_dir(self.0.path());
        capped.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self::finish(capped, &line.chars().take(100).collect::<String>(), b"")
    }

    fn finish(mut command: Command, line: &str, stdin: &[u8]) -> Outcome {
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        Outcome::of(line, child.wait_with_output().unwrap())
    }

    /// The table's rows as CSV.
    pub(crate) fn csv(&self, table: &str) -> String {
        self.run(&format!("scan {table}")).succeeds().stdout
    }

    pub(crate) fn rows(&self, table: &str) -> Vec<Json> {
        let lines = self.run(&format!("scan {table} --json")).succeeds().stdout;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The table's columns, as `id long, name string`.
    pub(crate) fn columns(&self, table: &str) -> String {
        let summary = self.run(&format!("inspect {table}")).succeeds().stdout;
        summary.lines().find_map(|line| line.strip_prefix("columns")).unwrap().trim().to_owned()
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    line: String,
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    pub(crate) fn of(line: &str, output: Output) -> Self {
        Self {
            line: line.to_owned(),
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "`{}`: {}", self.line, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Exits with 1 and no result, and says all of `parts`.
    #[track_caller]
    pub(crate) fn fails(self, parts: &[&str]) -> Self {
        assert_eq!(self.stdout, "", "`{}`", self.line);
        self.exits(1).says(parts)
    }

    /// Has all of `parts` on stderr.
    #[track_caller]
    pub(crate) fn says(self, parts: &[&str]) -> Self {
        assert!(parts.iter().all(|it| self.stderr.contains(it)), "{parts:?} in {self:#?}");
        self
    }

    /// Has all of `parts` on stdout.
    #[track_caller]
    pub(crate) fn prints(self, parts: &[&str]) -> Self {
        assert!(parts.iter().all(|it| self.stdout.contains(it)), "{parts:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn succeeds_quietly(self) -> Self {
        assert_eq!(self.stderr, "", "`{}`", self.line);
        self.succeeds()
    }

    #[track_caller]
    pub(crate) fn json(self) -> Json {
        serde_json::from_str(&self.succeeds().stdout).unwrap()
    }
}
