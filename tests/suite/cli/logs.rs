//! Logs, and the commands that read them.

use insta::assert_snapshot;

use super::Folder;

const LOG: &str = "episode,state,action,next_state,reward,terminated,truncated\n1,x,a,y,1,0,0\n2,x,a,x,3,0,0\n1,y,b,(end),2,1,0\n2,x,a,y,1,0,1\n";

#[test]
fn every_form_of_a_log_gives_the_same_model() {
    let folder = Folder::with(&[
        ("log.csv", LOG),
        (
            "grouped.csv",
            "state,action,next_state,reward,terminated,count\nx,a,y,1,false,2\nx,a,x,3,false,1\ny,b,(end),2,true,1\ny,c,x,9,false,0\n",
        ),
        (
            "steps.csv",
            "patient,obs,action,reward,done\n1,x,a,1,0\n2,x,a,3,0\n1,y,b,2,1\n2,x,a,1,0\n2,y,b,0,0\n",
        ),
    ]);
    std::fs::create_dir(folder.path("parts")).unwrap();
    let lines: Vec<&str> = LOG.lines().collect();
    folder.write("parts/0.csv", lines[..3].join("\n"));
    folder.write("parts/1.csv", [&lines[..1], &lines[3..]].concat().join("\n"));
    folder.write("parts/_SUCCESS", "");
    for source in
        ["log.csv", "grouped.csv", "steps.csv --column episode=patient", "parts", "parts/0.csv parts/1.csv"]
    {
        assert_eq!(folder.json(&format!("learn {source} -o m.csv"))["transitions"], 4, "{source}");
        let expected =
            "x,a,x,0.3333333333333333,3,1,false\nx,a,y,0.6666666666666666,1,2,false\ny,b,(end),1,2,1,true\n";
        assert_eq!(folder.read("m.csv").split_once('\n').unwrap().1, expected, "{source}");
    }
}

#[test]
fn from_a_sample_to_a_policy() {
    let folder = Folder::with(&[]);
    assert_snapshot!(folder.transcript(&[
        "rollout example:inventory:capacity=5 --policy uniform --horizon 10 --sample 1000 --seed 1 -o log.parquet",
        "learn log.parquet -o learned.csv",
        "solve learned.csv --horizon 10 --start 0 --thin 200",
        "compare example:inventory:capacity=5 learned.csv --horizon 10 --log log.parquet",
        "improve log.parquet --horizon 10 -o better.csv",
        "rollout example:inventory:capacity=5 --policy better.csv --horizon 10 --risk",
        "audit log.parquet --policy uniform --behavior uniform --horizon 10",
        "audit log.parquet --policy better.csv --behavior uniform --horizon 10",
        "mpc learned.csv --true-model example:inventory:capacity=5 --lookahead 2 --horizon 10",
    ]));
}

#[test]
fn faulty_logs() {
    let folder = Folder::with(&[
        ("log.csv", LOG),
        ("dead.csv", "state,action,next_state,reward\nx,a,void,1\n"),
        ("flat.csv", "state,action,reward,nxt\nx,a,1,y\n"),
        ("jumbled.csv", "episode,state,action,next_state,reward\n1,x,a,y,1\n1,x,a,x,1\n1,y,a,x,1\n"),
        ("grouped.csv", "state,action,next_state,reward,count\nx,a,x,1,5\n"),
        ("mu.csv", "state,action\nx,b\n"),
    ]);
    assert_snapshot!(folder.transcript(&[
        "learn dead.csv -o m.csv",
        "learn flat.csv -o m.csv",
        "learn log.csv dead.csv -o m.csv",
        "learn log.csv -o m.csv --column stat=s",
        "learn log.csv -o log.csv",
        "audit jumbled.csv --policy uniform --horizon 2",
        "audit grouped.csv --policy uniform --horizon 2",
        "audit log.csv --policy uniform --behavior mu.csv --horizon 2",
        "improve grouped.csv --horizon 2 -o p.csv",
    ]));
}
