//! What each command prints when it cannot answer.

use insta::assert_snapshot;

use super::{Folder, INVEST};

const HEADER: &str = "state,action,next_state,probability,reward";

#[test]
fn faulty_models() {
    let folder = Folder::with(&[
        (
            "many.csv",
            &format!(
                "{HEADER},gamma\r\nx,a,x,half,1,1\r\n\r\nx,b,Goal,0.7,NaN,1\r\n\"two\nlines\",a,x,-1,0,1.5\r\ngoal,a,,1,0,1\r\n"
            ),
        ),
        ("empty.csv", ""),
        ("header.csv", HEADER),
        ("prose.csv", "Dear colleague,\nplease find the model attached.\n"),
        ("slip.csv", "state,action,next_stat,probability\nx,a,x,1\n"),
        ("optional.csv", &format!("{HEADER},termnated\nx,a,x,1,1,true\n")),
        ("commas.csv", &format!("{HEADER}\nx,a,x,1,0,5\n")),
        ("thousands.csv", &format!("{HEADER}\nx,a,x,1,\"1,250\"\n")),
        ("marks.csv", "state;next_state;probability;reward\nx;x;0,5;1.250\nx;x;0,5;1\n"),
        ("quote.csv", &format!("{HEADER}\nx,a,x,1,1\n\"y,a,x,1,1\nz,a,x,1,1\n")),
        ("gym.json", r#"{"0": {"0": [[1.0, 0, "much", false]]}}"#),
        ("ctmc.drn", "@type: CTMC\n"),
        ("short.drn", "@type: DTMC\n@nr_states\n2\n@model\nstate 0\naction 0\n0 : 1\n"),
        ("text.parquet", INVEST),
    ]);
    folder.write("legacy.csv", b"state,next_state,probability\nCaf\xe9,x,1\nx,x,1\n");
    let files = [
        "many.csv",
        "empty.csv",
        "header.csv",
        "prose.csv",
        "slip.csv",
        "optional.csv",
        "commas.csv",
        "thousands.csv",
        "marks.csv",
        "quote.csv",
        "legacy.csv",
        "gym.json",
        "ctmc.drn",
        "short.drn",
        "text.parquet",
        "example:gridwrld",
        "example:gridworld:size=1000000",
    ];
    let commands = files.map(|file| format!("check {file}"));
    assert_snapshot!(folder.transcript(&commands.each_ref().map(String::as_str)));
}

#[test]
fn faulty_calls() {
    let folder = Folder::with(&[
        ("m.csv", INVEST),
        ("g.csv", &format!("{HEADER},gamma\nx,a,x,1,1,0.9\n")),
        ("unknown.csv", "state,action\nX,cash\nx,invst\n"),
        ("short.csv", "state,action,probability\nx,cash,0.5\n"),
        ("omits.csv", "state,action\ny,cash\n"),
        ("staged.csv", "state,action,t\nx,cash,0\n"),
        ("start.csv", "state,probability\nx,0.5\n"),
    ]);
    assert_snapshot!(folder.transcript(&[
        "solve m.csv",
        "solve m.csv --gamma 1.5",
        "solve g.csv --gamma 0.5",
        "solve g.csv --reach x",
        "solve m.csv --gamma 0.5 --reward time",
        "solve m.csv --gamma 0.5 --tolerance 0",
        "solve m.csv --gamma 0.5 --start z",
        "solve m.csv --gamma 0.5 --start start.csv",
        "solve m.csv --gamma 0.5 -o m.csv",
        "solve m.csv --gamma 0.5 -o out.xyz",
        "eval m.csv --gamma 0.5",
        "eval m.csv --gamma 0.5 --policy unknown.csv",
        "eval m.csv --gamma 0.5 --policy short.csv",
        "eval m.csv --gamma 0.5 --policy omits.csv",
        "eval m.csv --gamma 0.5 --policy staged.csv",
        "eval m.csv --horizon 2 --policy staged.csv",
        "rollout m.csv --horizon 2 --policy uniform",
    ]));
}

#[test]
fn answers_that_do_not_exist() {
    let folder = Folder::with(&[
        ("swing.csv", &format!("{HEADER}\nup,a,down,1,1\ndown,a,up,1,-1\n")),
        ("both.csv", &format!("{HEADER}\nx,a,win,0.5,0\nx,a,lose,0.5,0\nwin,a,win,1,1\nlose,a,lose,1,-1\n")),
        ("huge.csv", &format!("{HEADER}\nx,a,x,1,1e308\n")),
        ("old.csv", "kept"),
    ]);
    assert_snapshot!(folder.transcript(&[
        "eval swing.csv --gamma 1 -o old.csv",
        "solve both.csv --gamma 1",
        "solve huge.csv --gamma 0.9",
        "solve swing.csv --gamma 1.25 --allow-gamma-above-one",
        "solve swing.csv --gamma 0.3 --tolerance 1e-30",
    ]));
    assert_eq!(folder.read("old.csv"), "kept");
}
