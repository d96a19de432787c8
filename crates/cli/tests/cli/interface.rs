//! The commands and options as a whole, which stay supported.

use std::fs;

use crate::support::{Sandbox, in_repository};

/// The commands or the arguments that a page of help lists, without their descriptions.
fn entries(help: &str, of_commands: bool) -> Vec<String> {
    let sections = help.split("\n\n").filter_map(|section| section.split_once(":\n"));
    let sections = sections.filter(|(title, _)| {
        !title.starts_with("Example") && (*title == "Commands") == of_commands
    });
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in sections.flat_map(|(_, lines)| lines.lines()) {
        let text = line.trim_start();
        match entries.last_mut() {
            Some((_, description)) if line.len() - text.len() > 6 => {
                description.extend([" ", text])
            }
            _ => entries.push(
                text.split_once("  ").map_or((text, String::new()), |(it, rest)| (it, rest.into())),
            ),
        }
    }
    let with_choices =
        |(entry, description): (&str, String)| match description.split_once("[possible values: ") {
            Some((_, choices)) => format!("{entry} [{choices}"),
            None => entry.to_owned(),
        };
    entries.into_iter().map(with_choices).collect()
}

#[test]
fn the_listing_has_every_command_and_option() {
    let sandbox = Sandbox::new();
    let top = sandbox.run("-h").succeeds_quietly().stdout;
    let general = entries(&top, false);
    let mut lines: Vec<String> = general.iter().map(|it| format!("growler {it}\n")).collect();
    for command in entries(&top, true) {
        lines.push(format!("growler {command}\n"));
        if !["help", "sql"].contains(&command.as_str()) {
            let help = sandbox.run(&format!("{command} -h")).succeeds_quietly().stdout;
            let usage = help.lines().find_map(|line| line.strip_prefix("Usage: ")).unwrap();
            lines.push(format!("{usage}\n"));
            let own = entries(&help, false).into_iter().filter(|it| !general.contains(it));
            let own = own.filter(|it| it.starts_with('-') || it.contains(" ["));
            lines.extend(own.map(|it| format!("growler {command} {it}\n")));
        }
    }
    lines.sort();
    let listing = in_repository("api/command-line.txt");
    if std::env::var_os("GROWLER_UPDATE_API").is_some() {
        fs::write(&listing, lines.concat()).unwrap();
    }
    let listed = fs::read_to_string(listing).unwrap();
    let listed: Vec<String> = listed.lines().map(|line| format!("{line}\n")).collect();
    let added: Vec<_> = lines.iter().filter(|it| !listed.contains(it)).collect();
    let removed: Vec<_> = listed.iter().filter(|it| !lines.contains(it)).collect();
    assert!(lines == listed, "added {added:#?}, removed {removed:#?}; see api/README.md");
}

#[test]
fn each_shell_gets_completions() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = sandbox.run(&format!("completions {shell}")).succeeds_quietly();
        script.prints(&["growler", "upsert", "date-order"]);
    }
    sandbox.run("completions csh").exits(2).says(&["bash"]);
}
