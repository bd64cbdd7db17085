//! A model as one file of C.

use saltus_engine::Program;
use saltus_engine::source::{literal, literals, routine};
use saltus_graph::{Axis, Function, Shape, Var};
use saltus_solve::{Occurrence, status_source};

use crate::inputs::Between;
use crate::{Model, Result};

/// A string in which nothing that a user wrote has a meaning to C.
fn string(text: &str) -> String {
    let byte = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b" _=.-".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("\\{byte:03o}")
        }
    };
    format!("\"{}\"", text.bytes().map(byte).collect::<String>())
}

impl Model {
    /// From the time, the shown states and the weights to the whole standardised state.
    pub(super) fn completion(&self) -> Function {
        let (shown, width) = (self.columns().len(), self.scaling.mean.len());
        let shapes = [vec![Shape::SCALAR; 1 + shown], self.system.weight_shapes()].concat();
        Function::build(&shapes, |graph, inputs| {
            let (given, weights) = inputs[1..].split_at(shown);
            let known = |value: fn(Var<'_>) -> Var<'_>, size: usize| {
                let values = given.iter().map(|&own| value(own)).chain(std::iter::repeat(graph.number(0.0)));
                Var::concat(Axis::Cols, &values.take(size).collect::<Vec<_>>())
            };
            let rows = [
                known(|own| own.graph().number(1.0), self.columns.len()),
                known(|own| own, self.columns.len() + self.input_count()),
            ];
            let mut state = self.file.starts.completed(inputs[0], rows, weights).columns();
            state.resize(width, graph.number(0.0));
            vec![(Var::concat(Axis::Cols, &state) - graph.row(&self.scaling.mean)) / graph.row(&self.scaling.scale)]
        })
    }

    fn event_names_in_c(&self) -> String {
        let marks = |event: usize| self.file.marks[event].as_ref().map_or(1, |marks| marks.names.len().max(1));
        let all = (0..self.system.events.len())
            .flat_map(|event| (0..marks(event)).map(move |mark| Occurrence { event, mark, time: 0.0 }));
        let case = |own: Occurrence| {
            format!(
                "    if (event == {} && mark == {}) return {};\n",
                own.event,
                own.mark,
                string(&self.event_label(&own))
            )
        };
        let cases: String = all.filter(|own| self.is_listed(own)).map(case).collect();
        format!(
            "HELPER const char *event_name(int event, int mark) {{\n    (void)event, (void)mark;\n{cases}    return 0;\n}}\n"
        )
    }

    /// One file of C99 that predicts as this model does, from whole states. Its first lines say how to call it.
    pub fn to_c(&self) -> Result<String> {
        self.require_known()?;
        let (settings, inputs) = (self.settings(), self.inputs());
        let columns = self.columns().iter().chain(&self.measured()[self.measured().len() - inputs.len()..]);
        let angle = |state: usize| {
            self.angles.iter().find_map(|angle| Some([angle.period, angle.wraps_at.filter(|_| angle.state == state)?]))
        };
        let turns =
            |part: usize| (0..self.columns().len()).map(|state| angle(state).map_or(0.0, |own| own[part])).collect();
        let arrays = [
            ("WEIGHTS", self.weights.clone()),
            ("MEANS", self.scaling.mean.clone()),
            ("SCALES", self.scaling.scale.clone()),
            ("TURNS", turns(0)),
            ("TURNS_BEGIN", turns(1)),
            ("IS_LINEAR", inputs.iter().map(|&input| f64::from(input == Between::Linear)).collect()),
        ];
        let parts = [
            include_str!("interface.c").to_owned(),
            format!("enum {{ SALTUS_STATES = {}, SALTUS_INPUTS = {} }};", self.columns().len(), inputs.len()),
            format!(
                "const char *const saltus_names[] = {{{}0}};",
                columns.map(|column| string(&column.name) + ", ").collect::<String>()
            ),
            status_source(),
            saltus_solve::source(&self.system, settings)?,
            format!(
                "#define STEP {}\n#define MAX_STEPS {}",
                literal(settings.stepping.first_step()),
                settings.max_steps
            ),
            arrays.map(|(name, values)| format!("static const double {name}[] = {{{}}};\n", literals(values))).concat(),
            routine::<f64>("complete", &Program::new(self.completion(), 1 + self.columns().len())),
            self.event_names_in_c(),
            include_str!("predict.c").to_owned(),
        ];
        Ok(parts.join("\n"))
    }
}
