//! The command line, run as a user would run it.

mod files;
mod formats;
mod limits;
mod logs;
mod messages;
mod reports;
mod summaries;
mod tasks;

use std::process::Command;

use serde_json::Value;

pub const HALLWAYS: &str = include_str!("../../fixtures/hallways.toml");

pub const INVEST: &str =
    "state,action,next_state,probability,reward\nx,cash,x,1,1\nx,invest,y,1,0\ny,cash,y,1,1.75\n";

/// A scratch folder to run commands in.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    /// The exit status, standard output and standard error.
    pub fn run(&self, arguments: &str) -> (i32, String, String) {
        let output = Command::new(env!("CARGO_BIN_EXE_mdp-under-test"))
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.0.path())
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    /// The JSON of a command that must succeed, without its times.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        let (status, out, errors) = self.run(&format!("{arguments} --json"));
        assert_eq!(status, 0, "mdp {arguments}: {errors}");
        let mut json: Value = serde_json::from_str(&out).unwrap();
        assert!(json.as_object_mut().unwrap().remove("seconds").unwrap()["compute"].is_number());
        json
    }

    #[track_caller]
    pub fn number(&self, arguments: &str, pointer: &str) -> f64 {
        self.json(arguments).pointer(pointer).and_then(Value::as_f64).unwrap()
    }

    /// What some commands print, as a terminal would show it.
    pub fn transcript(&self, commands: &[&str]) -> String {
        let one = |arguments: &&str| {
            let (status, out, errors) = self.run(arguments);
            assert!(status == 0 || out.is_empty(), "mdp {arguments} printed a result in spite of an error");
            format!(
                "$ mdp {arguments}\n{out}{errors}{}",
                if status == 0 { String::new() } else { format!("[exit {status}]\n") }
            )
        };
        commands.iter().map(one).collect::<Vec<_>>().join("\n")
    }
}
