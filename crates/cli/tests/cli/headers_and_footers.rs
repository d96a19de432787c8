//! The first and last rows of a CSV file are neither lost as a header nor stored as data by mistake.

use crate::support::Sandbox;

const SALES: &str = "name,city,amount\nAnn,Oslo,1\nBo,Rome,2\n";

#[test]
fn a_last_row_of_totals_is_refused_until_an_option_says_what_it_is() {
    for total in [
        "Total,,3",
        "TOTAL:,,3",
        " Grand total ,,3",
        "Sum,,3",
        "Subtotal,all,3",
        ",Total,3",
        "Total (2 rows),-,3",
        "Total sales,,3",
        "All,,3",
        "Summe,,3",
        "Итого,,3",
        "Total,,",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", format!("{SALES}{total}\n\n"));
        let refusal = ["in.csv", "line 4", "`--skip-footer 1`", "`--skip-footer 0`"];
        sandbox.run("append t in.csv --create").fails(&refusal);
        sandbox.run("append t in.csv --create --skip-footer 1").succeeds_quietly();
        sandbox.run("append t in.csv").fails(&refusal);
        assert_eq!(sandbox.csv("t"), SALES);
        sandbox.run("append u in.csv --create --skip-footer 0").succeeds();
        assert_eq!(sandbox.rows("u").len(), 3);
    }
}

#[test]
fn the_refusal_counts_every_row_of_the_footer() {
    let sandbox = Sandbox::new();
    let rows = "Cy,Bonn,0\n".repeat(20);
    sandbox.write("in.csv", format!("{SALES}{rows}Subtotal,,3\n,,\nTotal,,3\nSource: the till\n"));
    sandbox.run("create t --like in.csv").fails(&["line 24", "`Subtotal`", "`--skip-footer 3`"]);
    sandbox.run("append t in.csv --create --skip-footer 3").succeeds();
    assert_eq!(sandbox.csv("t"), format!("{SALES}{rows}"));
}

#[test]
fn empty_rows_do_not_count_as_the_footer_of_a_table_of_text() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a,b\nx,1\n,\n,\ny,2\nTotal,3\n,\n,\n");
    sandbox.run(r#"create t --schema "a string, b string""#).succeeds();
    sandbox.run("append t in.csv").fails(&["line 6", "`--skip-footer 1`"]);
    sandbox.run("append t in.csv --skip-footer 1").succeeds();
    assert_eq!(sandbox.csv("t"), "a,b\nx,1\n,\n,\ny,2\n");
}

#[test]
fn data_that_only_mentions_a_total_is_stored() {
    for csv in [
        format!("{SALES}Total Energies,Paris,3\n"),
        format!("{SALES}Cy,Total,3\n"),
        format!("{SALES}Total,Paris,3\nCy,Bonn,4\n"),
        format!("{SALES}Sumner,,3\n"),
        format!("{SALES}{}", "Total,Paris,3\n".repeat(10)),
        "id,name,age\n1,Ann,30\n2,Sum,41\n".to_owned(),
        "company,country\nShell,UK\nTotal,France\n".to_owned(),
        "word\npart\ntotal\n".to_owned(),
    ] {
        assert_eq!(Sandbox::with_table(&csv, "").csv("t"), csv);
    }
}

#[test]
fn a_first_row_that_looks_like_data_is_refused_until_an_option_says_what_it_is() {
    for csv in [
        "1,Ann\n2,Bo\n",
        "Ann,2025-03-04\nBo,2025-03-05\n",
        "Ann,0.5\nBo,\nCy,1.5\n",
        "Ann,true\nBo,false\n",
        "Ann,$5\nBo,$6\n",
        "Ann,7\n",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", csv);
        sandbox.write("q.sql", "column_1 IS NULL");
        for line in
            ["append t in.csv --create", "create t --like in.csv", "advise in.csv --queries q.sql"]
        {
            sandbox.run(line).fails(&["in.csv", "line 1", "`--no-header`", "`--header`"]);
        }
        sandbox.run("append t in.csv --create --no-header").succeeds();
        assert_eq!(sandbox.csv("t"), format!("column_1,column_2\n{csv}"));
        sandbox.run("append u in.csv --create --header").succeeds();
        assert_eq!(sandbox.csv("u"), csv);
    }
}

#[test]
fn a_header_may_have_numbers_where_the_table_or_the_values_show_it_is_one() {
    let years = "country,2024\nNO,1\n";
    let sandbox = Sandbox::with_table(years, "--header");
    sandbox.run("append t first.csv").succeeds_quietly();
    sandbox.write("next.csv", "country,2025\nSE,2\n");
    sandbox.run("append t next.csv --add-columns").succeeds_quietly();
    assert_eq!(sandbox.rows("t").len(), 3);

    let names = "prize,2024\npeace,Ann\n";
    assert_eq!(Sandbox::with_table(names, "").csv("t"), names);
}

#[test]
fn without_a_header_the_fields_are_the_columns_in_order() {
    for command in ["append t", "overwrite t --dynamic", "upsert t --on id"] {
        let sandbox = Sandbox::new();
        sandbox.run(r#"create t --schema "id int, note string, n int""#).succeeds();
        sandbox.write("in.csv", "\n1,,\n2,b,2\n");
        for option in ["", "--add-columns"] {
            sandbox.run(&format!("{command} in.csv {option}")).fails(&["`--no-header`"]);
        }
        sandbox.write("narrow.csv", "1,1\n");
        sandbox.run(&format!("{command} narrow.csv --no-header")).fails(&["2 fields", "3 columns"]);
        sandbox.write("wide.csv", "1,a,1,x\n");
        sandbox.run(&format!("{command} wide.csv --no-header")).fails(&["`column_4`"]);
        sandbox.run(&format!("{command} in.csv --no-header")).succeeds_quietly();
        assert_eq!(sandbox.csv("t"), "id,note,n\n1,,\n2,b,2\n");
    }
}

#[test]
fn a_header_among_the_rows_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("{SALES}\u{feff}{SALES}"));
    sandbox.run("append t in.csv --create").fails(&["line 4", "repeats the header"]);
}

#[test]
fn a_second_line_of_the_header_is_not_stored_as_a_row() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("Who,Where,Figures\n{SALES}"));
    sandbox.run("append t in.csv --create").fails(&["line 2", "`--skip-lines 1`", "`--header`"]);
    sandbox.run("append t in.csv --create --skip-lines 1").succeeds_quietly();
    assert_eq!(sandbox.csv("t"), SALES);

    sandbox.write("units.csv", SALES.replacen("Ann", ",,EUR\nAnn", 1));
    sandbox.run("append u units.csv --create").fails(&["`--skip-lines 2` with `--no-header`"]);
    sandbox.run("append u units.csv --create --header").succeeds();
    assert_eq!(sandbox.rows("u").len(), 3);
}

#[test]
fn a_title_above_a_header_of_years_is_not_taken_for_the_header() {
    let years = "country,2023,2024\nNO,1,2\nSE,3,4\n";
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("Exports,,\n{years}"));
    sandbox.run("append t in.csv --create").fails(&["line 2", "`--header`", "`--skip-lines 1`"]);
    sandbox.run("append t in.csv --create --header").succeeds();
    assert_eq!(sandbox.csv("t"), years);
}

#[test]
fn a_header_of_few_fields_is_not_taken_for_a_title() {
    let sandbox = Sandbox::new();
    let tags = "tags\nred;green;blue\nblack;white;grey\npink;teal;tan\n";
    let ragged = "name,city\nAnn,Oslo\nCy,Paris,FR,EU,x\nDi,Lima,PE,SA,y\nEd,Bern,CH,EU,z\n";
    for (csv, skip) in [(ragged, "`--skip-lines 2`"), (tags, "`--skip-lines 1`")] {
        sandbox.write("in.csv", csv);
        sandbox.run("append t in.csv --create").fails(&[skip, "`--skip-lines 0`"]);
    }
    sandbox.run("append t in.csv --create --skip-lines 0").succeeds();
    assert_eq!(sandbox.csv("t").replace('"', ""), tags);

    let people = "name,city,country\nAnn,Oslo,NO\nBo,Rome,IT\n";
    for title in ["Staff,,\n", "Staff\n\n"] {
        assert_eq!(Sandbox::with_table(&format!("{title}{people}"), "").csv("t"), people);
    }
}

#[test]
fn a_total_is_found_above_other_summary_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "r,n\na,1\nb,2\nTotal,3\nAverage,1.5\nCount:,2\n");
    sandbox.run("append t in.csv --create").fails(&["line 4", "`--skip-footer 3`"]);
}

#[test]
fn a_file_without_the_others_footer_does_not_lose_its_last_row() {
    let sandbox = Sandbox::new();
    sandbox.write("with.csv", format!("{SALES}Total,,3\n"));
    sandbox.write("without.csv", SALES);
    sandbox.run("create t --like without.csv").succeeds();
    for files in ["with.csv without.csv", "without.csv with.csv"] {
        let refusal = ["without.csv seems to have fewer", "separately"];
        sandbox.run(&format!("append t {files} --skip-footer 1")).fails(&refusal);
    }
    assert!(sandbox.rows("t").is_empty());
}

#[test]
fn skipping_is_suggested_only_for_short_rows_at_the_end() {
    let sandbox = Sandbox::new();
    sandbox.write("end.csv", format!("{SALES}Made by the till\nPage 1\n"));
    sandbox.run("append t end.csv --create").fails(&["line 4", "`--skip-footer 2`"]);
    sandbox.write("middle.csv", format!("{SALES}Cy,Bonn\nDi,Graz,4\n"));
    sandbox.run("append t middle.csv --create").fails(&["line 4", "the header has 3\n"]);
}

#[test]
fn a_first_row_with_a_missing_number_is_not_taken_for_a_header() {
    for csv in ["ann,,oslo\nbo,31,rome\n", "ann,NA\nbo,2\ncy,3\n"] {
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", csv);
        sandbox.run("append t in.csv --create").fails(&["line 1", "`--no-header`", "`--header`"]);
    }
}

#[test]
fn arguments_that_overlap_do_not_double_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", SALES);
    sandbox.run("append t in in/a.csv --create").fails(&["a.csv", "doubled"]);

    sandbox.write("in/a.csv.gz", crate::support::gzip(SALES));
    sandbox.run("append t in --create").fails(&["a.csv.gz", "doubled"]);
    sandbox.run("append t in/a.csv.gz in/a.csv --create").fails(&["a.csv.gz", "doubled"]);
}
