//! Other tools' formats, in and out.

use serde_json::{Value, json};

use super::{Folder, INVEST};

/// Two actions everywhere, text labels, and a reward that varies with the next state.
const MACHINE: &str = "state,action,next_state,probability,reward\nnew,work,new,0.7,1\nnew,work,worn,0.3,0.1\nnew,=fix,new,1,-1\n\
                       worn,work,worn,1,0.2\nworn,=fix,new,1,-0.3\n";

fn answer(folder: &Folder, model: &str) -> (Value, Value) {
    let found = folder.json(&format!("solve {model} --gamma 0.9"));
    (found["values"].clone(), found["policy"].clone())
}

#[test]
fn every_format_reads_back_the_same() {
    let folder = Folder::with(&[("m.csv", MACHINE)]);
    folder.json("convert m.csv --mean-rewards -o mean.csv");
    for (source, written, read) in [
        ("m.csv", "a.xlsx", "a.xlsx"),
        ("m.csv", "a.json.gz", "a.json.gz"),
        ("m.csv", "a.npz --format pymdptoolbox", "a.npz"),
        ("m.csv", "b.csv --format craam", "b.csv --labels b.labels.csv"),
        ("m.csv", "c.tra", "c.tra --labels c.labels.csv"),
        ("m.csv", "d.umb", "d.umb --labels d.labels.csv"),
        ("mean.csv", "e.drn.gz", "e.drn.gz --labels e.labels.csv"),
        ("mean.csv", "f.npz --format quantecon", "f.npz"),
        ("mean.csv", "g.csv --format mdpsolver", "g.csv --reward-file g.rewards.csv --labels g.labels.csv"),
    ] {
        folder.json(&format!("convert {source} -o {written}"));
        let (found, expected) = (answer(&folder, read), answer(&folder, source));
        assert_eq!(found.1, expected.1, "{written}");
        folder.json(&format!("convert {read} -o back.csv"));
        folder.json(&format!("convert {source} -o same.csv"));
        assert_eq!(folder.read("back.csv"), folder.read("same.csv"), "{written}");
    }
}

#[test]
fn a_format_refuses_what_it_cannot_hold() {
    let folder = Folder::with(&[
        ("m.csv", MACHINE),
        ("i.csv", INVEST),
        ("s.csv", "state,probability\nx,0.9\ny,0.1\n"),
    ]);
    insta::assert_snapshot!(folder.transcript(&[
        "convert m.csv -o m.drn",
        "convert m.csv -o m.drn --mean-rewards --gamma 0.9",
        "convert example:taxi -o taxi.umb",
        "convert example:taxi -o taxi.umb --to constant --start uniform",
        "convert i.csv -o i.npz --format pymdptoolbox",
        "convert example:inventory -o i.npz --format pymdptoolbox",
        "convert i.csv -o i.tra --start s.csv",
        "convert i.csv -o i.parquet --format craam",
        "convert i.csv -o i.txt",
        "convert i.csv -o i.csv",
        "solve m.drn --labels taxi.labels.csv --gamma 0.9",
    ]));
}

#[test]
fn version_1_of_our_json_opens_whole() {
    let stored = include_str!("../../fixtures/model-v1.json");
    let folder =
        Folder::with(&[("m.json", stored), ("new.json", &stored.replace("\"version\":1", "\"version\":99"))]);
    folder.json("convert m.json -o again.json");
    assert_eq!(folder.read("again.json"), stored.trim_end());
    assert!((folder.number("solve m.json", "/return") - 2.0).abs() < 1e-8);
    assert!(folder.run("check new.json").2.contains("upgrade mdp"));
}

#[test]
fn prism_adds_state_and_transition_rewards() {
    let folder = Folder::with(&[
        ("m.tra", "# Transitions (MDP)\n3 2 3\n0 0 1 .5 try\n0 0 0 1/2 try\n0 1 2 1\n"),
        ("m.lab", "0=\"init\" 1=\"deadlock\" 2=\"has won\"\n0: 0\n1: 1 2\n"),
        ("m1.srew", "# Reward structure: \"time\"\n3 1\n0 1.5\n"),
        ("m1.trew", "3 2 1\n0 0 1 4\n"),
        ("m2.srew", "3 0\n"),
        ("rows.tra", "2 3\n0 0.25:0 0.75:1\n1 1:1\n"),
    ]);
    assert_eq!(folder.number("solve m.tra --until 'has won' --reward time --minimize", "/return"), 7.0);
    assert_eq!(folder.json("solve m.tra --until 'has won' --reward 2")["return"], "inf");
    assert_eq!(folder.json("solve rows.tra --reach 1 --horizon 1")["values"], json!({"0": 0.75, "1": 1.0}));
}

#[test]
fn mdpsolver_goes_by_position() {
    let folder = Folder::with(&[
        ("t.csv", "i,u,j,w\n0,0,0,1\n0,1,0,1\n"),
        ("r.csv", "i,u,g\n0,1,3\n0,0,2\n"),
        ("bare.csv", "0,1,3\n0,0,2\n"),
    ]);
    assert_eq!(folder.number("solve t.csv --reward-file r.csv --gamma 0.5", "/values/0"), 6.0);
    assert!(folder.run("check t.csv --reward-file bare.csv").2.contains("action \"1\" has no reward"));
}

#[test]
fn a_drawing_escapes_its_labels() {
    let folder = Folder::with(&[("m.csv", "state,next_state,probability\n\"a\"\"]\\\",\"a\"\"]\\\",1\n")]);
    folder.json("convert m.csv -o m.dot");
    assert!(folder.read("m.dot").contains(r#"s0 [label="a\"]\\", peripheries=1];"#));
}

#[test]
fn an_absorbing_goal_can_still_be_reached_after_conversion() {
    let lake = r#"{"0": {"0": [[0.75, 1, 1, true], [0.25, 2, 0, true]]}, "1": {"0": [[1, 1, 0, true]]}, "2": {"0": [[1, 2, 0, true]]}}"#;
    let folder = Folder::with(&[("lake.json", lake)]);
    folder.json("convert lake.json --to constant --gamma 1 --start 0 -o lake.drn");
    assert_eq!(folder.number("solve lake.drn --reach 1", "/return"), 0.75);
}

#[test]
fn a_folder_of_parts_is_one_table() {
    let header = "state,action,next_state,probability,reward\n";
    let folder =
        Folder::with(&[("whole.csv", super::INVEST), ("one.csv", &format!("{header}x,cash,x,1,1\n"))]);
    std::fs::create_dir_all(folder.path("m.parquet/day=2")).unwrap();
    folder.json("convert one.csv -o m.parquet/a.parquet");
    folder.write("m.parquet/_SUCCESS", "");
    folder.write("m.parquet/day=2/b.csv", format!("{header}x,invest,y,1,0\ny,cash,y,1,1.75\n"));
    assert_eq!(answer(&folder, "m.parquet"), answer(&folder, "whole.csv"));

    let refusal = |command| Some(folder.run(command)).filter(|run| run.0 == 2).unwrap().2;
    assert!(refusal("convert m.parquet -o m.parquet/a.parquet").contains("also an input"));
    folder.write("m.parquet/e.csv", format!("{header}y,rest,y,0.5,0\n"));
    assert!(refusal("check m.parquet").contains("e.csv, line 2"));
    folder.write("m.parquet/e.csv", "state,action,next_state,probability\ny,rest,y,1\n");
    assert!(refusal("check m.parquet").contains("differ from those of"));
    std::fs::create_dir(folder.path("m.parquet/done=true")).unwrap();
    for command in ["check m.parquet", "learn m.parquet -o out.csv"] {
        assert!(refusal(command).contains("partitioned by \"done\""), "{}", refusal(command));
    }
}
