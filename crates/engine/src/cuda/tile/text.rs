//! Writes programs as calls of small functions, with barriers between them.
//!
//! A function takes its larger arrays as arguments, and is written once. So all the stages of a step share their code,
//! which keeps compiling short and the code in cache.

use std::collections::HashMap;
use std::fmt::Write;
use std::marker::PhantomData;

use saltus_graph::{Op, Shape};

use super::memory::{Address, Room};
use super::schedule::is_passed_on;
use super::statements::{Statement, Statements, Store, View, Work};
use super::{FRAGMENT, Team, WARP};
use crate::Real;
use crate::source::{Strides, elementwise, real};

/// A function's arrays beyond this many are written into it.
const MOST_ARGUMENTS: usize = 10;
/// The registers that a thread may fill with sums of products, of the 128 that it has.
const ACCUMULATORS: usize = 64;

pub struct Text<T> {
    team: Team,
    /// The packed matrices that go through the cache.
    cached: Vec<usize>,
    functions: HashMap<String, usize>,
    text: String,
    /// The table that all sums of products read.
    terms: Vec<String>,
    programs: usize,
    real: PhantomData<T>,
}

/// The body of one function.
struct Body<'a> {
    addresses: &'a [Option<Address>],
    /// Each one's array, and the place in it that the caller passes.
    arguments: Vec<(&'static str, usize)>,
    /// Smaller views than this are no arguments.
    least_argument: usize,
    lines: String,
    /// How many threads have work.
    threads: usize,
}

fn located(address: Address, offset: usize) -> (&'static str, usize) {
    match address {
        Address::Near(first) => ("near", first + offset),
        Address::Far(first) => ("far", first + offset),
    }
}

fn pointer((array, place): (&str, usize)) -> String {
    format!("({array} + {place})")
}

/// Opens a loop in which the threads share out the numbers `e` below `count`.
fn each(count: usize, team: Team, unrolled: usize) -> String {
    let turns = count.div_ceil(team.workers());
    format!(
        "UNROLL({unrolled}) for (unsigned turn = 0, e = thread; turn < {turns}; turn++, e += WORKERS) if (e < {count}) {{"
    )
}

impl Body<'_> {
    fn line(&mut self, text: impl std::fmt::Display) {
        _ = writeln!(self.lines, "    {text}");
    }

    /// Opens a loop in which whole warps take the numbers `e` below `count`. So many threads take each, as its `part`s,
    /// and one of them `writes`.
    fn share_out(&mut self, count: usize, sharers: usize) {
        let threads = count * sharers;
        self.threads = threads;
        self.line(format_args!(
            "UNROLL(1) for (unsigned at = thread; at < {}; at += WORKERS) {{",
            threads.next_multiple_of(WARP)
        ));
        self.line(format_args!("const unsigned e = at < {threads} ? at / {sharers} : 0, part = at % {sharers};"));
        self.line(format_args!("const bool writes = part == 0 && at < {threads};"));
    }

    fn address(&self, view: View) -> Option<Address> {
        self.addresses[view.buffer()?]
    }

    /// A pointer to the view's first element.
    fn array(&mut self, view: View) -> String {
        let argument = self.address(view).map_or(("shared", view.at.first), |address| located(address, view.at.first));
        let is_worth_it = self.arguments.len() < MOST_ARGUMENTS && view.shape.size() >= self.least_argument;
        if is_worth_it || self.arguments.contains(&argument) { self.argument(argument) } else { pointer(argument) }
    }

    fn argument(&mut self, argument: (&'static str, usize)) -> String {
        let known = self.arguments.iter().position(|known| *known == argument);
        let index = known.unwrap_or(self.arguments.len());
        self.arguments.extend(known.is_none().then_some(argument));
        format!("p{index}")
    }

    /// The element at the variable `lane` and at two others.
    fn element<T: Real>(&mut self, view: View, variables: [&str; 2]) -> String {
        match view.store {
            Store::Literal(value) => real::<T>(value),
            _ => format!(
                "{}[{} + {} * lane]",
                self.array(view),
                Strides { first: 0, ..view.at }.index(variables),
                view.lane
            ),
        }
    }
}

/// Declares `lane`, `i` and `j` for an element's number.
fn place_of(element: &str, Shape { rows, cols }: Shape) -> String {
    format!(
        "const unsigned lane = {element} / {}, i = {element} / {cols} % {rows}, j = {element} % {cols};",
        rows * cols
    )
}

impl<T: Real> Text<T> {
    pub fn new(team: Team, cached: Vec<usize>) -> Self {
        Text {
            team,
            cached,
            functions: HashMap::new(),
            text: String::new(),
            terms: Vec::new(),
            programs: 0,
            real: PhantomData,
        }
    }

    pub fn program(&mut self, statements: &Statements, phases: &[usize], addresses: &[Option<Address>]) {
        let mut groups: Vec<Vec<Vec<&Statement>>> = vec![Vec::new(); phases.iter().max().map_or(0, |last| last + 1)];
        for (statement, &phase) in statements.all.iter().zip(phases) {
            let extent = |own: &Statement| own.is_loop().then_some((own.target.shape, own.target.lane > 0));
            match groups[phase].iter_mut().find(|group| statement.is_loop() && extent(group[0]) == extent(statement)) {
                Some(group) => group.push(statement),
                None => groups[phase].push(vec![statement]),
            }
        }
        let (mut calls, workers) = (String::new(), self.team.workers());
        for phase in groups.iter().filter(|phase| !phase.is_empty()) {
            // Each function begins at the warp where the last one ended, so that small ones run side by side.
            let mut busy = 0;
            for group in phase {
                let least_argument = if group[0].is_loop() { FRAGMENT } else { 0 };
                let mut body =
                    Body { addresses, arguments: Vec::new(), least_argument, lines: String::new(), threads: 0 };
                self.write(group, &mut body);
                let arguments: String = body.arguments.iter().map(|argument| format!(", {}", argument.1)).collect();
                let function = self.function(&body);
                _ = writeln!(calls, "    f{function}({busy}{arguments});");
                busy = (busy + body.threads.next_multiple_of(WARP)) % workers;
            }
            calls += "    meet_workers();\n";
        }
        _ = writeln!(self.text, "ROUTINE void program{}() {{\n{calls}}}", self.programs);
        self.programs += 1;
    }

    /// Places are passed, which cost the caller nothing, and become pointers that the compiler knows not to overlap.
    fn function(&mut self, body: &Body<'_>) -> usize {
        let (mut pointers, mut places, mut passed) = (String::new(), String::new(), String::new());
        for (k, &(array, _)) in body.arguments.iter().enumerate() {
            pointers += &match array {
                "terms" => format!(", const Term *p{k}"),
                "shared" => format!(", const real *__restrict__ p{k}"),
                _ => format!(", real *__restrict__ p{k}"),
            };
            places += &format!(", unsigned a{k}");
            passed += &format!(", {array} + a{k}");
        }
        let (count, lines) = (self.functions.len(), &body.lines);
        *self.functions.entry([&passed[..], lines].concat()).or_insert_with(|| {
            _ = writeln!(self.text, "INLINE void body{count}(real *far, const real *shared, unsigned thread{pointers}) {{\n{lines}}}");
            _ = writeln!(self.text, "ROUTINE void f{count}(unsigned first{places}) {{ TILE; body{count}(far, shared, counted_from(first){passed}); }}");
            count
        })
    }

    fn write(&mut self, group: &[&Statement], body: &mut Body<'_>) {
        let Statement { work, target, operands } = group[0];
        let lanes = if target.lane > 0 { self.team.lanes } else { 1 };
        match *work {
            _ if group[0].is_loop() => self.joint_loop(group, lanes * target.shape.size(), body),
            Work::Dot(sharers) => {
                let (sum, out) = (Self::dot(operands, sharers, body), body.element::<T>(*target, ["i", "j"]));
                body.share_out(lanes * target.shape.size(), sharers);
                body.line(place_of("e", target.shape));
                body.line(format_args!(
                    "real sum = 0; {sum} sum = shared_sum<{sharers}>(sum); if (writes) {out} = sum; }}"
                ));
            }
            Work::Dense(packed) => self.dense(*target, operands[0], packed, body),
            Work::Solve(ref op) => Self::solve(op, *target, operands, lanes, body),
            Work::AddProducts { is_first } => self.add_products(*target, operands, is_first, body),
            Work::AddValues { is_first } => {
                let terms: String =
                    operands.iter().map(|&term| format!(" + {}", body.element::<T>(term, ["i", "j"]))).collect();
                let (sums, cols) = (body.array(*target), target.shape.cols);
                body.threads = target.shape.size();
                body.line(each(target.shape.size(), self.team, 1));
                body.line(format_args!("const unsigned i = e / {cols}, j = e % {cols};"));
                body.line(format_args!("real before = {is_first} && tile.is_fresh ? 0 : {sums}[e], sum = 0;"));
                body.line(format_args!("UNROLL(4) for (unsigned lane = 0; lane < LANES; lane++) {{ real own = 0{terms}; sum += tile.live >> lane & 1 ? own : 0; }}"));
                body.line(format_args!("{sums}[e] = before + sum; }}"));
            }
            Work::Copy | Work::Elementwise(_) => unreachable!("these are loops"),
        }
    }

    /// Adds to `sum` the share `part` of a product's element.
    fn dot(operands: &[View], sharers: usize, body: &mut Body<'_>) -> String {
        let (a, b) = (body.element::<T>(operands[0], ["i", "k"]), body.element::<T>(operands[1], ["k", "j"]));
        let (first, depth) = (if sharers > 1 { "part" } else { "0" }, operands[0].shape.cols);
        let turns = depth.div_ceil(sharers);
        format!(
            "UNROLL(16) for (unsigned turn = 0, k = {first}; turn < {turns}; turn++, k += {sharers}) if ({} || k < {depth}) sum += {a} * {b};",
            depth % sharers == 0
        )
    }

    /// Results pass between the statements in registers, and are stored last, so that no load waits for a store.
    fn joint_loop(&self, group: &[&Statement], count: usize, body: &mut Body<'_>) {
        let (mut made, mut stores) = (HashMap::<_, usize>::new(), String::new());
        body.threads = count;
        body.line(each(count, self.team, if group.len() < 8 { 4 } else { 1 }));
        body.line(place_of("e", group[0].target.shape));
        for (index, &statement) in group.iter().enumerate() {
            let mut operand = |which: usize| {
                let view = statement.operands[which];
                match made.get(&view.buffer()).filter(|&&writer| is_passed_on(group[writer], statement, view)) {
                    Some(writer) => format!("v{writer}"),
                    None => body.element::<T>(view, ["i", "j"]),
                }
            };
            let line = match &statement.work {
                Work::Copy => format!("const real v{index} = {};", operand(0)),
                Work::Elementwise(op) => format!("const real v{index} = {};", elementwise(op, operand)),
                _ => format!(
                    "real v{index}; {{ real sum = 0; {} v{index} = sum; }}",
                    Self::dot(&statement.operands, 1, body)
                ),
            };
            body.line(line);
            made.insert(statement.target.buffer(), index);
            if body.address(statement.target).is_some() {
                _ = write!(stores, "{} = v{index}; ", body.element::<T>(statement.target, ["i", "j"]));
            }
        }
        body.line(stores + "}");
    }

    /// Some threads share a Gram solve, with a part of each row.
    fn solve(op: &Op, target: View, operands: &[View], lanes: usize, body: &mut Body<'_>) {
        let matrix = if *op == Op::Solve { operands[0].t() } else { operands[0] };
        let Shape { rows, cols } = matrix.shape;
        let sharers = if *op == Op::Solve { 1 } else { (cols / 2).next_power_of_two().min(WARP) };
        let ([m, y, x], own) =
            ([matrix, operands[1], target].map(|view| body.element::<T>(view, ["i", "j"])), cols.div_ceil(sharers));
        body.share_out(lanes, sharers);
        body.line(format_args!(
            "const unsigned lane = e; real m[{}], x[{rows}], triangle[{}];",
            rows * own,
            rows * rows
        ));
        body.line(format_args!(
            "UNROLL(8) for (unsigned i = 0; i < {rows}; i++) UNROLL(8) for (unsigned k = 0; k < {own}; k++) {{"
        ));
        body.line(format_args!("const unsigned j = part + k * {sharers}; m[i * {own} + k] = j < {cols} ? {m} : 0; }}"));
        body.line(format_args!("UNROLL(8) for (unsigned j = 0; j < {rows}; j++) x[j] = {y};"));
        body.line(match op {
            Op::Solve => format!("square_solve(m, {rows}, x);"),
            _ => format!("gram_solve(m, {rows}, {own}, {sharers}, x, triangle);"),
        });
        body.line(format_args!("UNROLL(8) for (unsigned j = 0; j < {rows}; j++) if (writes) {x} = x[j]; }}"));
    }

    /// How many fragments a warp takes at once along each side of a product, and how many such blocks there are.
    fn blocking(&self, long: usize, short: usize) -> ([usize; 2], usize) {
        let fragments = [long.div_ceil(2 * FRAGMENT), short.div_ceil(FRAGMENT)];
        let blocks = |[a, b]: [usize; 2]| fragments[0].div_ceil(a) * fragments[1].div_ceil(b);
        // The busiest warp's products, its loads, and the wait for them.
        let cost = |&[a, b]: &[usize; 2]| blocks([a, b]).div_ceil(self.team.warps) * (2 * a * b + 2 * a + b + 4);
        let choices = (1..=2).flat_map(|a| (1..=(ACCUMULATORS / size_of::<T>() / a).min(8)).map(move |b| [a, b]));
        let best = choices.min_by_key(cost).expect("one fragment fits");
        (best, blocks(best))
    }

    fn dense(&self, target: View, input: View, packed: usize, body: &mut Body<'_>) {
        let (Shape { rows, cols }, depth, [row, col]) = (target.shape, input.shape.cols, input.at.steps);
        let ([long, short], blocks) = self.blocking(cols, self.team.lanes * rows);
        let is_paired = col == 1 && [input.at.first, input.lane, row, depth].iter().all(|number| number % 2 == 0);
        let matrix = View {
            store: Store::Shared,
            at: Strides { first: packed, steps: [0; 2] },
            lane: 0,
            shape: Shape::new(depth, cols),
        };
        let [x, matrix, out] = [input, matrix, target].map(|view| body.array(view));
        let (is_cached, [in_lane, out_lane]) = (self.cached.contains(&packed), [input.lane, target.lane]);
        body.threads = blocks * WARP;
        body.line(format_args!(
            "dense<{rows}, {depth}, {cols}, {long}, {short}, {is_cached}, {is_paired}, Steps<{in_lane}, {row}, {col}>, Steps<{out_lane}, {}, 1> >(thread, {x}, {matrix}, {out});",
            target.at.steps[0]
        ));
    }

    fn add_products(&mut self, target: View, factors: &[View], is_first: bool, body: &mut Body<'_>) {
        // A far place is told from a near one by its sign.
        let row_of = |view: View, row: usize| {
            let offset = view.at.first + row * view.at.steps[0];
            match body.address(view).expect("factors are in buffers") {
                Address::Near(first) => format!("{}, {}", first + offset, view.lane),
                Address::Far(first) => format!("~{}, {}", first + offset, view.lane),
            }
        };
        let rows = factors.chunks(2).flat_map(|pair| (0..pair[0].shape.rows).map(move |row| (pair, row)));
        let rows: Vec<String> =
            rows.map(|(pair, row)| format!("{{{}, {}}},\n", row_of(pair[0], row), row_of(pair[1], row))).collect();
        let (Shape { rows: long_side, cols }, sums) = (target.shape, body.array(target));
        let ([long, short], blocks) = self.blocking(long_side, cols);
        let table = body.argument(("terms", self.terms.len()));
        body.threads = blocks * WARP;
        body.line(format_args!(
            "add_products<{long_side}, {cols}, {}, {long}, {short}>(thread, far, tile.live, {is_first} && tile.is_fresh, {}, {sums});",
            rows.len(),
            table
        ));
        self.terms.extend(rows);
    }

    pub fn finish(self, room: &Room) -> String {
        let Team { lanes, neighbours, .. } = self.team;
        let [inputs, outputs] =
            room.mailbox.map(|(address, step)| format!("({} + {step} * (lane))", pointer(located(address, 0))));
        let cases: String = (0..self.programs).map(|k| format!("    if (program == {k}) program{k}();\n")).collect();
        format!(
            "#define LANES {lanes}\n#define WORKERS {}\n#define NEIGHBOURS {neighbours}\n#define FAR_SIZE {}\n\
             #define INPUTS(lane) {inputs}\n#define OUTPUTS(lane) {outputs}\n{}TABLE Term terms[] = {{{}{{}}}};\n{}\
             HELPER void run_program(int program) {{\n{cases}}}\n",
            self.team.workers(),
            room.far,
            include_str!("tile.cu"),
            self.terms.concat(),
            self.text
        )
    }
}
