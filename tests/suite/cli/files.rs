//! Each format, in and out.

use std::io::Write;

use serde_json::json;

use super::{Folder, INVEST};

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "state,action,next_state,probability,reward\nCafé,go,Gare,0.75,1.5\nCafé,go,Café,0.25,0\nGare,stay,Gare,1,-0.5\n";
    let folder = Folder::with(&[("m.csv", clean)]);
    let expected = folder.json("solve m.csv --gamma 0.5");
    let texts = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replacen('é', "e\u{301}", 1),
        clean.replace(',', "\t"),
        clean.replace(',', " | "),
        format!("sep=;\n{}", clean.replace(',', ";").replace('.', ",")),
        format!(
            "My model,,,,\n,,,,\n# state,action,next_state,probability\n{}\n\n# the end",
            clean.replace("0\n", "0\n\n,,,,\n")
        ),
        clean
            .replace("state,action,next_state,probability,reward", "S, A, S', Prob, R")
            .replace("0.75", "3/4")
            .replace("0.25", "25%"),
        clean.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\", \""))).collect(),
    ];
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.into_iter().map(String::into_bytes).chain([utf16]) {
        folder.write("other.csv", &bytes);
        assert_eq!(
            folder.json("solve other.csv --gamma 0.5"),
            expected,
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
    folder.write("legacy.csv", clean.chars().map(|c| c as u8).collect::<Vec<u8>>());
    assert_eq!(folder.json("solve legacy.csv --gamma 0.5 --encoding windows-1252"), expected);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(clean.as_bytes()).unwrap();
    folder.write("m.csv.gz", gzip.finish().unwrap());
    assert_eq!(folder.json("solve m.csv.gz --gamma 0.5"), expected);
}

#[test]
fn a_fault_far_into_a_file_with_quoted_line_breaks_has_its_line() {
    let rows =
        (0..90_000).map(|state| format!("\"s {state}\",\"s {state}\",1,\"a \"\"note\"\",\nin two lines\"\n"));
    let folder = Folder::with(&[(
        "m.csv",
        &format!("state,next_state,probability,note\n{}last,last,0.5,\n", rows.collect::<String>()),
    )]);
    assert!(folder.run("check m.csv").2.starts_with("error: m.csv, line 180002: state \"last\""));
}

#[test]
fn a_written_model_reads_back_the_same() {
    let folder = Folder::with(&[]);
    for (example, options) in [
        ("gridworld", "--gamma 0.9"),
        ("switching-inventory", "--allow-gamma-above-one"),
        ("random", "--horizon 5"),
    ] {
        let expected = folder.json(&format!("solve example:{example} {options}"));
        for file in ["m.csv", "m.tsv.gz", "m.parquet", "m.npz"] {
            folder.json(&format!("example {example} -o {file}"));
            let found = folder.json(&format!("solve {file} {options}"));
            assert_eq!(found["policy"], expected["policy"], "{example} as {file}");
            let close = |(state, value): (&String, &serde_json::Value)| {
                (found["values"][state].as_f64().unwrap() - value.as_f64().unwrap()).abs() < 1e-9
            };
            assert!(expected["values"].as_object().unwrap().iter().all(close), "{example} as {file}");
        }
    }
}

#[test]
fn what_solve_writes_is_a_policy() {
    let folder = Folder::with(&[]);
    for objective in
        ["--gamma 0.9", "--horizon 7", "--horizon 7 --q-values", "--gamma 1 --q-values", "--average"]
    {
        for file in ["p.csv", "p.parquet"] {
            let best = folder.json(&format!("solve example:gridworld {objective} -o {file}"));
            assert!(best.get("values").is_none());
            let evaluated =
                folder.number(&format!("eval example:gridworld {objective} --policy {file}"), "/return");
            assert!((evaluated - best["return"].as_f64().unwrap()).abs() < 1e-9, "{objective} as {file}");
        }
    }
}

#[test]
fn labels_stay_text_in_a_spreadsheet_and_read_back() {
    let folder = Folder::with(&[(
        "m.csv",
        "state,action,next_state,probability,reward\n-1,=1+1,@x,1,1\n-1,b,-1,1,0\n@x,'quoted,-1,1,0\n",
    )]);
    let best = folder.json("solve m.csv --gamma 0 -o p.csv");
    assert_eq!(folder.read("p.csv"), "state,action,value\n-1,'=1+1,1\n'@x,'quoted,0\n");
    assert_eq!(
        folder.json("eval m.csv --gamma 0 --policy p.csv")["values"],
        json!({"-1": 1.0, "@x": 0.0}),
        "{best}"
    );
}

#[test]
fn labels_that_start_with_a_space_survive_a_workbook() {
    let rows = ["a", "' a", "'\u{a0}a", "'' a", "''=a", "'=a"]
        .iter()
        .zip(0..)
        .map(|(label, reward)| format!("{label},{label},1,{reward}\n"));
    let folder = Folder::with(&[(
        "m.csv",
        &format!("state,next_state,probability,reward\n{}", rows.collect::<String>()),
    )]);
    folder.json("convert m.csv -o m.xlsx");
    let values = |model| folder.json(&format!("eval {model} --gamma 0"))["values"].clone();
    assert_eq!(values("m.xlsx"), values("m.csv"));
    assert_eq!(values("m.xlsx").as_object().unwrap().len(), 6);
}

#[test]
fn states_are_in_numeric_order_or_that_of_first_appearance() {
    let order = |rows: &str| {
        let json = Folder::with(&[("m.csv", &format!("state,next_state,probability,reward\n{rows}"))])
            .json("eval m.csv --gamma 0");
        json["values"].as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    };
    assert_eq!(
        order("10,9,1,0\n9,-3,1,0\n-3,4000000000,1,0\n4000000000,10,1,0\n"),
        ["-3", "9", "10", "4000000000"]
    );
    assert_eq!(order("1,01,1,0\n1.0,1,1,0\n01,1,1,0\n"), ["1", "01", "1.0"]);
}

#[test]
fn terminal_states_have_no_value_and_no_action() {
    let folder = Folder::with(&[("m.csv", INVEST), ("last.csv", "state,value\ny,100\n")]);
    let found = folder.json("solve m.csv --horizon 2 --terminal y --final-value last.csv");
    assert_eq!((&found["values"], &found["policy"]), (&json!({"x": 2.0, "y": 0.0}), &json!({"x": "cash"})));
    let rollout = folder.json("rollout m.csv --policy uniform --horizon 2 --terminal y --start x");
    assert_eq!(
        (&rollout["occupancy"], &rollout["terminated"]),
        (&json!([{"x": 1.0}, {"x": 0.5}]), &json!([0.0, 0.5]))
    );
}

#[test]
fn gymnasium_keeps_repeats_and_terminations() {
    let table = r#"{"10": {"0": [[1.0, 10, 5, false]]}, "2": {"1": [[0.5, 10, 1, true], [0.5, 10, 3, false]], "0": [[1.0, 2, 0, false]]}}"#;
    assert_eq!(
        Folder::with(&[("env.json", table)]).json("solve env.json --gamma 0.5")["values"],
        json!({"2": 4.5, "10": 10.0})
    );
}

#[test]
fn drn_has_labels_rewards_and_a_start() {
    let folder = Folder::with(&[("coin.drn", include_str!("../../fixtures/coin.drn"))]);
    assert!(
        (folder.number("solve coin.drn --until '(done = 1)' --reward time --minimize", "/return") - 3.0)
            .abs()
            < 1e-12
    );
    assert_eq!(folder.number("solve coin.drn --until '(done = 1)' --reward time", "/return"), 5.0);
    assert_eq!(folder.json("solve coin.drn --until heads --reward money")["return"], "inf");
    assert!((folder.number("solve coin.drn --reach heads --horizon 2", "/return") - 5.0 / 9.0).abs() < 1e-12);
}
