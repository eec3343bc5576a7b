//! Task files, and the commands of `mdp-discount`.

use insta::assert_snapshot;
use serde_json::json;

use super::{Folder, HALLWAYS, INVEST};

const TASKS: &str = r#"
[[task]]
name = "turning"
reward = "turn_cost"
policy = "uniform"

[[task]]
name = "aboard"
gamma = 0.5
reward = 0
lambda = 0.5

[[task.rule]]
state = { pattern = "*:aboard:?" }
action = ["north", "south"]
reward = 1
"#;

#[test]
fn a_task_means_what_the_options_would() {
    let folder = Folder::with(&[("t.toml", TASKS)]);
    let both = folder.json("eval example:taxi --tasks t.toml --policy uniform");
    let alone = folder.number("eval example:taxi --reward turn_cost --policy uniform", "/return");
    assert!((both["tasks"]["turning"]["return"].as_f64().unwrap() - alone).abs() < 1e-6);
    assert_eq!(
        folder.json("solve example:taxi --tasks t.toml --horizon 3")["tasks"]["aboard"]["values"]["2:2:N:aboard:R"],
        1.75
    );
    assert!(
        (folder.number(
            "analyze example:taxi --tasks t.toml --policy uniform",
            "/tasks/aboard/contraction/stationary"
        ) - 1.0 / 3.0)
            .abs()
            < 1e-6
    );
    folder.json("solve example:taxi --tasks t.toml -o all.csv");
    assert_eq!(folder.read("all.csv").lines().count(), 1 + 2 * 1600);
}

#[test]
fn written_conversions_and_options_keep_the_values() {
    let folder = Folder::with(&[("hallways.toml", HALLWAYS)]);
    let best = folder.number("solve example:four-rooms --gamma 0.9", "/return");
    for command in
        ["convert --to state-based", "convert --to constant", "convert", "options --tasks hallways.toml"]
    {
        folder.json(&format!("{command} example:four-rooms --gamma 0.9 -o other.csv"));
        assert!((folder.number("solve other.csv", "/values/0:0") - best).abs() < 1e-7, "{command}");
    }
}

#[test]
fn summaries() {
    let folder = Folder::with(&[
        (
            "soft.csv",
            "state,action,next_state,probability,reward,terminated\nx,grab,bad,1,1,true\nx,tidy,good,1,0.8,true\nbad,a,bad,1,0,\ngood,a,good,1,1,\n",
        ),
        (
            "m.csv",
            "state,action,next_state,probability,reward\nw,left,w,1,0\nw,right,2w,1,0\n2w,left,w,1,0\n2w,right,2w,1,1\n",
        ),
        ("p.csv", "state,action\nw,right\n2w,right\n"),
        ("x.csv", "state,f\nw,1\n2w,2\n"),
        ("sparse.csv", "state,feature,value\nw,f,1\n2w,f,2\n"),
        ("d.csv", "state,weight\nw,1\n2w,0\n"),
    ]);
    let analyze = "analyze m.csv --gamma 0.9 --policy p.csv --behavior uniform --features";
    assert_eq!(
        folder.json(&format!("{analyze} x.csv")),
        folder.json(&format!("{analyze} sparse.csv --export dense.npz"))
    );
    assert_snapshot!(folder.transcript(&[
        "epsilon soft.csv --gamma 0.5 --start x",
        &format!("{analyze} x.csv --weights d.csv --occupancy-from w"),
        "td m.csv --gamma 0.5 --policy p.csv --behavior uniform --features x.csv --steps 20000",
        "analyze soft.csv --gamma 0.5 --policy uniform",
        "analyze m.csv --gamma 1 --policy p.csv",
    ]));
}

#[test]
fn faulty_task_files() {
    let task = |body: &str| format!("[[task]]\nname = \"t\"\ngamma = 0.9\n{body}\n");
    let bodies = [
        "gama = 1",
        "reward = \"time\"",
        "lambda = 2",
        "[[task.rule]]\naction = \"invst\"\nstate = \"x*\"\ngamma = 1.5",
        "[[task.rule]]\nstate = \"y\"\naction = \"invest\"\nreward = 1",
        "[[task.rule]]\nstate = \"y\"",
        "[[task.rule]]\nnext_state = { pattern = \"z*\" }\nreward = 1",
        "[[task]]\nname = \"t\"",
        "[[task]]\nname = \"undiscounted\"",
        "reward = [",
    ];
    let transcripts = bodies.map(|body| {
        Folder::with(&[("m.csv", INVEST), ("t.toml", &task(body))])
            .transcript(&["solve m.csv --tasks t.toml"])
    });
    assert_snapshot!(transcripts.join("\n"));
}

#[test]
fn a_model_may_change_by_stage() {
    let layered = "state,action,next_state,probability,reward,t\na,go,b,1,1,0\nb,go,c,1,2,1\nb,rest,c,1,5,1\nc,go,c,1,1,\nc,go,c,1,100,3\n";
    let folder = Folder::with(&[("m.csv", layered)]);
    assert_eq!(folder.json("solve m.csv --horizon 4 --start a -o plan.csv")["return"], 107.0);
    assert_eq!(
        folder.json("rollout m.csv --horizon 4 --start a --policy plan.csv --risk")["distribution"]["values"],
        json!([107.0])
    );
    assert_eq!(folder.json("mpc m.csv --horizon 4 --lookahead 2 --start a")["return"], 107.0);
    assert_snapshot!(folder.transcript(&["solve m.csv --gamma 0.9", "solve m.csv --horizon 4 --start b"]));
}
