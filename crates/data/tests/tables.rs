use saltus_data::{Column, Decimal, Expected, Origin, ReadOptions, Runs, Source, read, write_atomically, write_csv};

fn read_all(texts: &[&[u8]], options: &ReadOptions) -> Result<Runs, String> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..texts.len()).map(|index| folder.path().join(format!("{index}.csv"))).collect();
    paths.iter().zip(texts).for_each(|(path, text)| std::fs::write(path, text).unwrap());
    read(Source::files(&paths), options).map_err(|error| error.to_string())
}

fn parse(text: &str) -> Result<Runs, String> {
    read_all(&[text.as_bytes()], &ReadOptions::default())
}

fn symbols(runs: &Runs) -> Vec<&str> {
    runs.columns().iter().map(|column| column.symbol.as_str()).collect()
}

#[test]
fn files_as_people_save_them_give_the_same_numbers() {
    let utf16: Vec<u8> =
        "\u{feff}t\tx\ty\r\n0\t1.5\t-2\r\n0.5\t3\t4\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        "t,x,y\n0,1.5,-2\n0.5,3,4",
        "\u{feff}t,x,y\r\n0,1.5,-2\r\n\r\n0.5,3,4\r\n,,\r\n",
        "t,x,y\r0,1.5,-2\r0.5,3,4\r",
        "Time (s);x (m);y [m]\n0;1,5;-2\n0,5;3;4\n",
        "sep=;\nt;x;y;\n0;1.5;−2;\n0.5;3;4;\n",
        "Trial 7\nrate,100\n\n\"t\",\"x\",\"y\"\n\"0\",\"1,5\",\"-2\"\n\"0,5\",\"3\",\"4\"\n",
        "t, x, y\ns, m, m\n0, 1.5, -2\n# paused\n0.5, 3e0, +4\n",
        "# t x y\n  0.0   1.5  -2\n  0.5   3.0   4\n",
        "t,x,y\n0,1.5,-2\n0.5,3,4\n\nMean,2.25,1\nEnd of data\n",
        "TOA5,station,1,2,3\nt,x,y\ns,m,m\n,Smp,Smp\n0,1.5,-2\n0.5,3,4\n",
        ",t,x,y\n0,0,1.5,-2\n1,0.5,3,4\n",
    ];
    for text in texts.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        let runs = read_all(&[text], &ReadOptions::default()).unwrap();
        let found = (symbols(&runs), runs.times(), runs.values());
        assert_eq!(found, (vec!["x", "y"], &[0.0, 0.5][..], &[1.5, -2.0, 3.0, 4.0][..]), "{}", text.escape_ascii());
    }
}

#[test]
fn whole_numbers_before_a_comma_and_a_space_are_not_decimals() {
    let runs = parse("t, x, y\n0, 1, 2\n1, , 3\n2, 4, 5\n").unwrap();
    assert_eq!((runs.times(), runs.values()), (&[0.0, 2.0][..], &[1.0, 2.0, 4.0, 5.0][..]));
}

#[test]
fn incomplete_and_repeated_rows_are_left_out_and_counted() {
    for row in ["#N/A,2,2", "0.5,nan,2", "0.5,,2", "0.5,2", "0,9,9"] {
        let runs = parse(&format!("t,x,y\n0,1,2\n{row}\n1,3,4\n2,5,6\n")).unwrap();
        assert_eq!((runs.times(), runs.values()), (&[0.0, 1.0, 2.0][..], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0][..]), "{row}");
        assert!(runs.notes().iter().any(|note| note.contains("line 3")), "{:?}", runs.notes());
    }
}

#[test]
fn dates_and_clocks_are_seconds_from_the_first() {
    for [first, second] in [
        ["2024-02-29T23:59:59.5", "2024-03-01T00:00:01"],
        ["2024-03-01 00:59:59.5+01:00", "2024-03-01 00:00:01Z"],
        ["29.02.2024 23:59:59.5", "01.03.2024 00:00:01"],
        ["2/29/2024 11:59:59.5 PM", "3/1/2024 12:00:01 AM"],
        ["23:59:59.5", "00:00:01"],
    ] {
        assert_eq!(parse(&format!("time,x\n{first},1\n{second},2\n")).unwrap().times(), [0.0, 1.5], "{first}");
    }
}

#[test]
fn faults_name_their_place_and_a_remedy() {
    for (text, expected) in [
        ("", "no rows of numbers"),
        ("t,x\n", "no rows of numbers"),
        ("t,x\r\n0,1\r\n\r\n1,abc\r\n2,3\r\n", "line 4: `abc` in column `x` is not a finite number"),
        ("t,x\n0,abc\n1,2\n2,3", "line 2: `abc`"),
        ("t,x\n0,1\n1,nan\n", "line 3: column `x` is empty or not a number"),
        ("time,x\n01/02/2024,1\n01/03/2024,2\n", "--dates"),
        ("t,x\n0,1\n1,2,3\n2,1\n3,1\n", "line 3: has 3 cells"),
        ("t,x\n0,1\n2,1\n1,1", "line 4: time goes back from 2 to 1"),
        ("t,x\n0,1\n0,1\n", "line 3: the time 0 repeats"),
        ("a,b\n0,1\n1,1\n", "--dt"),
        ("Zeit [s],T [°C]\n0,21\n1,22\n", "--time"),
        ("time,T\n0,1\n1,1\n", "could both be the time"),
        ("t,x,x\n0,1,2\n", "both called `x`"),
        ("t;x\n0;1,234\n1;2,500\n", "decimals or thousands"),
        ("0,1,2\n0.5,0.1,0.2\n0.7,0.1,0.3\n", "may be a header"),
        ("PK\u{3}\u{4}\0\0", "damaged"),
    ] {
        let fault = parse(text).unwrap_err();
        assert!(fault.contains(expected) && fault.contains("0.csv"), "{fault}");
    }
}

#[test]
fn options_settle_what_a_file_leaves_open() {
    let options = ReadOptions { dt: Some(0.25), skip: Some(1), decimal: Some(Decimal::Comma), ..Default::default() };
    let runs = read_all(&[b"7;7\n1,234;2\n3;4\n"], &options).unwrap();
    assert_eq!(
        (symbols(&runs), runs.times(), runs.values()),
        (vec!["c1", "c2"], &[0.0, 0.25][..], &[1.234, 2.0, 3.0, 4.0][..])
    );

    let text = b"clock,trial,b X (mm),note,T\n1,a,5,fine,20\n2,a,6,,21\n";
    let columns = vec!["t".to_owned(), "B_x".to_owned()];
    let mut options = ReadOptions { time: Some("1".into()), run: Some("TRIAL".into()), columns, ..Default::default() };
    let runs = read_all(&[text], &options).unwrap();
    assert_eq!(
        (symbols(&runs), runs.run(0).label, runs.values()),
        (vec!["T", "b_X"], "a", &[20.0, 5.0, 21.0, 6.0][..])
    );
    options.time = Some("clok".into());
    assert!(read_all(&[text], &options).unwrap_err().contains("did you mean `clock`?"));
}

#[test]
fn a_models_columns_are_found_by_name() {
    let origin = Origin { dt: Some(2.0), ..Default::default() };
    let options = ReadOptions {
        expected: Some(Expected { columns: Column::all(&["x", "y"]), origin, ..Default::default() }),
        ..Default::default()
    };
    let runs = read_all(&[b"Y,note,x\n1,hi,2\n3,ho,4\n"], &options).unwrap();
    assert_eq!((runs.times(), runs.values()), (&[0.0, 2.0][..], &[2.0, 1.0, 4.0, 3.0][..]));
    assert!(read_all(&[b"x,z\n1,2\n"], &options).unwrap_err().contains("no column `y`"));
}

#[test]
fn runs_are_gathered_from_interleaved_rows_and_from_several_files() {
    let runs = parse("run,t,x\nb,0,1\na,0,2\nb,1,3\nb,3,4\na,2,5\nTotal,6,15\n").unwrap();
    let found: Vec<_> = runs.iter().map(|run| (run.label, run.times.to_vec(), run.values.to_vec())).collect();
    assert_eq!(found, [("b", vec![0.0, 1.0, 3.0], vec![1.0, 3.0, 4.0]), ("a", vec![0.0, 2.0], vec![2.0, 5.0])]);

    let runs = read_all(&[b"t,x,y\n0,1,2\n", b"y,x,t\n4,3,0\n"], &ReadOptions::default()).unwrap();
    assert_eq!((runs.run(0).label, runs.run(1).label, runs.values()), ("0", "1", &[1.0, 2.0, 3.0, 4.0][..]));
}

#[test]
fn files_that_differ_in_units_or_columns_are_not_pooled() {
    let fault = |first: &str, second: &str| {
        read_all(&[first.as_bytes(), second.as_bytes()], &ReadOptions::default()).unwrap_err()
    };
    assert!(fault("t,x (m)\n0,1\n", "t,x [mm]\n0,1\n").contains("has `x [mm]` where `x (m)` is needed"));
    assert!(fault("t (s),x\n0,1\n", "t (ms),x\n0,1\n").contains("has `t (ms)` where `t (s)` is needed"));
    assert!(fault("t,x\n0,1\n", "t,x,y\n0,1,2\n").contains("`y` that the first file lacks"));
}

#[test]
fn a_written_table_reads_back_exactly_and_keeps_text_as_text() {
    let mut runs = Runs::new(&["=1+1", "a, \"b\"", "T"]);
    let times: Vec<f64> = (0..40_000).map(|row| f64::from(row) / 7.0).collect();
    let values: Vec<f64> = (0..120_000).map(|index| f64::from(index).sin() * 10_f64.powi(index % 600 - 300)).collect();
    runs.push("@first", &times, &values).unwrap();
    runs.push("-1", &times[..1], &values[..3]).unwrap();
    let mut text = Vec::new();
    write_csv(&runs, &mut text).unwrap();
    assert!(text.starts_with(b"run,t,'=1+1,\"a, \"\"b\"\"\",T\n'@first,0.0,"));
    let again = read_all(&[&text], &ReadOptions::default()).unwrap();
    assert!(again.columns().iter().zip(runs.columns()).all(|(a, b)| a.name == b.name));
    assert!(again.times() == runs.times() && again.values() == runs.values());
    assert_eq!((again.run(0).label, again.run(1).label), ("@first", "-1"));
}

#[test]
fn a_failed_write_leaves_the_earlier_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result");
    write_atomically(&path, |out| out.write_all(b"first")).unwrap();
    let fail = |out: &mut dyn std::io::Write| out.write_all(&[0; 100_000]).and(Err(std::io::Error::other("full")));
    assert!(write_atomically(&path, fail).is_err());
    assert_eq!((std::fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()), (b"first".to_vec(), 1));
}

#[test]
fn a_column_that_only_counts_the_rows_is_no_state() {
    let rows: String = (0..9).map(|row| format!("{},{row}.5,{}\n", row + 100, row * row)).collect();
    assert_eq!(symbols(&parse(&format!("frame,t,x\n{rows}")).unwrap()), ["x"]);
    assert_eq!(symbols(&parse(&format!("sample_heat,t,x\n{rows}")).unwrap()), ["sample_heat", "x"]);
}

#[test]
fn a_line_of_calibration_is_no_row() {
    let (rows, options) = ("21;19;\n22;18;\n".repeat(15), ReadOptions { dt: Some(1.0), ..Default::default() });
    let [plain, scaled] =
        ["", "1.86;1203.0\n"].map(|first| read_all(&[format!("{first}{rows}").as_bytes()], &options).unwrap());
    assert!(plain.values().len() == 60 && plain.values() == scaled.values() && scaled.notes()[0].contains("line 1 "));
}
