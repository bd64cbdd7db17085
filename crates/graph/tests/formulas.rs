use saltus_graph::formula::{parse, print};
use saltus_graph::{Graph, Shape, Var, reverse};

fn names(graph: &Graph) -> Vec<(String, Var<'_>)> {
    ["x", "y", "speed"].map(|name| (name.to_owned(), graph.input(Shape::SCALAR))).to_vec()
}

#[test]
fn operators_bind_as_in_mathematics() {
    let cases = [
        ("-2^2", -4.0),
        ("2^3^2", 512.0),
        ("2^-1", 0.5),
        ("2**3", 8.0),
        ("8 / 4 / 2", 1.0),
        ("1 - 2 - 3", -4.0),
        ("1 + 2 * -3", -5.0),
        ("1.5e2 + .5", 150.5),
        ("cos(pi)", -1.0),
        ("max(1, 3, 2) - min(5, 4)", -1.0),
        ("if(1 <= 1, 2, 3) + if(1 < 1, 20, 30) + if(2 > 1, 200, 300) + if(0 >= 1, 2000, 3000)", 3232.0),
    ];
    let graph = Graph::new();
    for (text, value) in cases {
        assert_eq!(parse(text, &graph, &names(&graph)).unwrap().as_number(), Some(value), "{text}");
    }
}

#[test]
fn formulas_print_as_they_are_written() {
    let graph = Graph::new();
    let names = names(&graph);
    for text in [
        "x^2 / 2 + 9.8 * y",
        "-x^2",
        "(-x)^2",
        "(x^y)^2",
        "x - (y - speed)",
        "x / (y * speed)",
        "-(x + y) * 1e-30",
        "x^-1.5",
        "min(x, y) * max(abs(x), 2)",
        "if(x < 0, sin(y), sqrt(speed))",
    ] {
        assert_eq!(print(parse(text, &graph, &names).unwrap(), &names).as_deref(), Some(text));
    }
}

#[test]
fn a_derivative_prints_as_a_formula() {
    let graph = Graph::new();
    let names = names(&graph);
    let value = parse("x^3 + y * tanh(x)", &graph, &names).unwrap();
    let gradient = reverse(&[(value, graph.number(1.0))], &[names[0].1]);
    assert_eq!(print(gradient[0], &names).unwrap(), "y * (1 - tanh(x)^2) + 3 * x^2");
}

#[test]
fn faults_are_marked_and_explained() {
    let graph = Graph::new();
    let fault = |text: &str| parse(text, &graph, &names(&graph)).unwrap_err().to_string();
    assert_eq!(fault("x + sped^2"), "unknown name `sped`; did you mean `speed`?\n    x + sped^2\n        ^^^^");
    for (text, hint) in [
        ("sni(x)", "did you mean `sin`?"),
        ("2 x", "written with `*`"),
        ("(x + y", "expected `)`"),
        ("x +", "expected a number"),
        ("", "expected a number"),
        ("x < y", "if(a < b, x, y)"),
        ("sin(x, y)", "one argument"),
        ("1.2.3", "not a finite number"),
        ("x ≠ é", "cannot hold `≠`"),
        (&"(".repeat(100_000), "nests more than"),
    ] {
        assert!(fault(text).contains(hint), "{}", fault(text));
    }
}
