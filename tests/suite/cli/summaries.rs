//! What each command prints when all is well.

use insta::assert_snapshot;

use super::{Folder, INVEST};

#[test]
fn values() {
    assert_snapshot!(Folder::with(&[("m.csv", INVEST), ("last.csv", "state,value\nx,10\n")]).transcript(&[
        "solve m.csv --gamma 0.9 --start x --q-values",
        "solve m.csv --horizon 3 --final-value last.csv",
        "solve m.csv --horizon 3 -o -",
        "eval m.csv --policy uniform --gamma 1",
        "solve m.csv --average --minimize",
        "solve m.csv --until y --minimize --method policy-iteration",
        "eval m.csv --policy uniform --reach y --horizon 4",
        "rollout m.csv --policy uniform --horizon 3 --start x",
        "rollout m.csv --policy uniform --horizon 2 --start x -o -",
    ]));
}

#[test]
fn checks() {
    let folder = Folder::with(&[("m.csv", INVEST), ("coin.drn", include_str!("../../fixtures/coin.drn"))]);
    assert_snapshot!(folder.transcript(&[
        "check m.csv",
        "check example:gridworld --gamma 0.9",
        "check coin.drn"
    ]));
}

#[test]
fn every_example_is_solved_by_its_listed_command() {
    let folder = Folder::with(&[]);
    let listing = folder.run("example").1;
    let commands: Vec<&str> = listing.lines().filter_map(|line| line.trim().strip_prefix("mdp ")).collect();
    assert_eq!(commands.len(), mdp_tools::examples::EXAMPLES.len());
    commands.iter().for_each(|command| assert!(folder.json(command)["error_bound"].as_f64().unwrap() < 1e-5));
}

#[test]
fn the_example_in_each_help_works() {
    let (folder, command) = (Folder::with(&[("hallways.toml", super::HALLWAYS)]), mdp_tools::cli::command());
    for subcommand in command.get_subcommands() {
        let help = subcommand.get_after_help().unwrap().to_string();
        let examples: Vec<&str> = help.lines().filter_map(|line| line.trim().strip_prefix("mdp ")).collect();
        assert!(!examples.is_empty());
        examples.iter().for_each(|example| assert_eq!(folder.run(example).0, 0, "{example}"));
    }
}

#[test]
fn price_dividend_ratios_have_their_closed_form() {
    let (boom, slump) = (0.98 / 1.03, 0.98 / 0.96);
    let [[a, b], [c, d]] = [[0.9 * boom, 0.1 * slump], [0.5 * boom, 0.5 * slump]];
    let expected = ((1.0 - d) * (a + b) + b * (c + d)) / ((1.0 - a) * (1.0 - d) - b * c);
    assert!(
        (Folder::with(&[]).number("eval example:pricing --allow-gamma-above-one", "/values/boom") - expected)
            .abs()
            < 1e-10
    );
}

#[test]
fn threads_change_no_digit() {
    let (folder, command) = (Folder::with(&[]), "solve example:random:states=9000 --gamma 0.99 --threads");
    assert_eq!(folder.json(&format!("{command} 1")), folder.json(&format!("{command} 2")));
}

#[test]
fn papers() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_mdp-papers-under-test")).output().unwrap();
    assert!(output.status.success());
    assert_snapshot!(String::from_utf8(output.stdout).unwrap());
}
