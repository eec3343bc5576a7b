//! Input past the limits, and runs that end early.

use std::io::Write;

use super::{Folder, INVEST};

#[test]
fn what_is_past_a_limit_is_refused() {
    let folder = Folder::with(&[
        ("m.csv", INVEST),
        ("huge.drn", "@type: MDP\n@nr_states\n1000000000000\n@model\n"),
        ("huge.tra", "1000000000000 1\n0 0 1\n"),
        ("sparse.tra", "1000000000 1\n0 0 1\n"),
        ("deep.json", &"[".repeat(100_000)),
        ("deep.toml", &format!("task = {}", "[".repeat(100_000))),
        ("long.csv", &format!("state,next_state,probability\n{},a,1\n", "x".repeat(20_000))),
        ("rich.csv", "state,next_state,probability,reward\na,a,1,1e308\n"),
        ("alike.csv", "state,next_state,probability,reward\n1,1.0,1,0\n1.0,1,1,0\n"),
        ("bell.csv", "state,next_state,probability,reward\n\u{1b}[2J,\u{7},1,0\n"),
    ]);
    let mut member = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    member.write_all(&vec![b' '; 1 << 22]).unwrap();
    folder.write("bomb.json.gz", member.finish().unwrap().repeat(2000));
    insta::assert_snapshot!(folder.transcript(&[
        "check huge.drn",
        "check huge.tra",
        "check sparse.tra",
        "check deep.json",
        "eval m.csv --policy uniform --tasks deep.toml",
        "check long.csv",
        "check bomb.json.gz",
        "solve m.csv --horizon 1000000000 -o plan.npz",
        "solve rich.csv --gamma 0.9",
        "solve alike.csv --gamma 0.9",
        "solve bell.csv --gamma 0.9",
    ]));
}

#[test]
fn the_time_limit_ends_a_run_and_leaves_the_old_file() {
    let folder = Folder::with(&[("old.csv", "kept")]);
    let (status, out, errors) = folder.run("rollout example:inventory --policy uniform --horizon 20 --sample 100000000000 -o old.csv --time-limit 0.3");
    assert_eq!((status, out.as_str(), folder.read("old.csv").as_str()), (3, "", "kept"));
    assert!(errors.starts_with("error: the time limit of 0.3 s was reached"));
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
}
