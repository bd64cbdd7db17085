//! The solver as source text, for a C compiler or for a card.
//!
//! Its mathematics is generated from the same programs as the CPU's. Only the bookkeeping of [`crate::lane`] is there a
//! second time, in `lane.c` and `roots.c`, and a test holds the two to the same results. It has no implicit method.

mod launch;

use saltus_engine::source::{PRELUDE, literal, routine};

use crate::hybrid::Regime;
use crate::lane::{
    FIRST_SHARE, HOLD_REACH, MOST_ITERATIONS, MOST_STANDSTILL, SAFE_ERROR, guard_tolerance, touch_share,
};
use crate::programs::{PEAK_SHARE, Problem, Role, guard_terms};
use crate::{Direction, Solver, Status, Stepping};

/// Regimes are added while the source is shorter than this, which a compiler takes some tens of seconds for.
const MOST_BYTES: usize = 1_500_000;

/// The statuses that the source has, by their numbers there. One more follows, for a rest that has no regime.
const STATUSES: [Status; 8] = [
    Status::Ok,
    Status::Stopped,
    Status::Graze,
    Status::BlowUp,
    Status::Undefined,
    Status::StepLimit,
    Status::EventCascade,
    Status::ProjectionFailed,
];

/// The enumeration of the statuses, which must come before the [`source`](Solver::source).
pub fn status_source() -> String {
    let names = STATUSES.iter().map(|status| status.name()).chain(["unforeseen-rest"]);
    format!(
        "enum {{\n{}}};\n",
        names.map(|name| format!("    SALTUS_{},\n", name.to_uppercase().replace('-', "_"))).collect::<String>()
    )
}

/// A routine that calls the one of `cases` that its first argument numbers.
fn dispatch(name: &str, cases: impl Iterator<Item = (usize, String)>) -> String {
    let cases: String =
        cases.map(|(number, routine)| format!("    if (which == {number}) {routine}(in, shared, out);\n")).collect();
    format!(
        "HELPER void {name}(int which, const double *in, const double *shared, double *out) {{\n    (void)which, (void)in, (void)shared, (void)out;\n{cases}}}\n"
    )
}

impl Problem {
    /// Free flight, each way of being held on one guard, and then on two.
    fn likely_regimes(&self) -> Vec<Regime> {
        let impacts = self
            .system
            .events
            .iter()
            .enumerate()
            .filter(|(_, event)| event.update.is_some() && event.chance.countdown.is_none());
        let rests = impacts.flat_map(|(index, event)| {
            [1, -1].into_iter().filter(|&side| event.fires_from(side.into())).map(move |side| (index, side))
        });
        let slides = self
            .switches
            .jumps
            .iter()
            .zip(self.system.events.len()..)
            .filter(|(jumps, _)| **jumps)
            .map(|(_, index)| (index, 0));
        let holds: Vec<(usize, i8)> = rests.chain(slides).take(32).collect();
        let pairs = holds.iter().flat_map(|&a| holds.iter().filter(move |b| a.0 < b.0).map(move |&b| vec![a, b]));
        [Vec::new()]
            .into_iter()
            .chain(holds.iter().map(|&hold| vec![hold]))
            .chain(pairs)
            .map(|held| Regime { held, is_stiff: false })
            .collect()
    }

    fn constants(&self) -> String {
        let (stepping, scheme) = (self.settings.stepping, self.scheme(false));
        let atol = if let Stepping::Adaptive { atol: Some(atol), .. } = stepping { atol } else { -1.0 };
        let counts = [
            ("STATES", self.states),
            ("EVENTS", self.system.events.len()),
            ("GUARDS", self.guards),
            ("LEVELS", self.levels),
            ("TERMS", guard_terms(scheme.method)),
            ("ROWS", scheme.method.dense_rows()),
            ("PIECES", scheme.substeps),
            ("IS_FIXED", matches!(stepping, Stepping::Fixed { .. }).into()),
            ("MOST_STANDSTILL", MOST_STANDSTILL),
            ("MOST_ITERATIONS", MOST_ITERATIONS),
            ("RUNNING", STATUSES.len() + 1),
        ];
        let numbers = [
            ("TOLERANCE", guard_tolerance(stepping)),
            ("TOUCH", touch_share(guard_tolerance(stepping))),
            ("ATOL", atol),
            ("PEAK_SHARE", PEAK_SHARE),
            ("FIRST_SHARE", FIRST_SHARE),
            ("SAFE_ERROR", SAFE_ERROR),
            ("HOLD_REACH", HOLD_REACH),
        ];
        let all = counts
            .map(|(name, count)| (name, count.to_string()))
            .into_iter()
            .chain(numbers.map(|(name, number)| (name, literal(number))));
        all.map(|(name, value)| format!("#define {name} {value}\n")).collect()
    }

    fn facts(&self) -> String {
        let state = |index: Option<usize>| index.map_or(-1, |index| index as i64);
        let events = self.system.events.iter().map(|event| {
            let direction =
                i8::from(event.direction == Direction::Rising) - i8::from(event.direction == Direction::Falling);
            let (has_update, stop_after) = (u8::from(event.update.is_some()), event.stop_after.unwrap_or(0));
            format!(
                "{{{direction}, {has_update}, 0, {}, {}, {stop_after}}}, ",
                state(event.chance.countdown),
                state(event.chance.mark)
            )
        });
        let switches = self.switches.jumps.iter().map(|&jumps| format!("{{0, 0, {}, -1, -1, 0}}, ", u8::from(jumps)));
        format!(
            "typedef struct {{ int direction, has_update, is_jump, countdown, mark; long long stop_after; }} Facts;\n\
             HELPER Facts facts(int guard) {{\n    static const Facts all[] = {{{}{{0, 0, 0, 0, 0, 0}}}};\n    return all[guard];\n}}\n",
            events.chain(switches).collect::<String>()
        )
    }

    fn routines(&self) -> String {
        let (free, mut text, mut regimes) = (Regime::default(), String::new(), Vec::new());
        for regime in self.likely_regimes() {
            if text.len() > MOST_BYTES {
                break;
            }
            let roles = [
                ("inspect", Role::Inspect),
                ("attempt", Role::Attempt { dense: true, probe: false }),
                ("settle", Role::Settle),
            ];
            let rests = regime.held.iter().any(|held| held.0 < self.system.events.len());
            text.extend(
                roles
                    .iter()
                    .take(2 + usize::from(rests))
                    .map(|&(name, role)| routine(&format!("{name}{}", regimes.len()), &self.program(&regime, role))),
            );
            regimes.push((regime, rests));
        }
        let updates = || (0..self.system.events.len()).filter(|&event| self.system.events[event].update.is_some());
        text.extend(
            updates().map(|event| routine(&format!("update{event}"), &self.program(&free, Role::Update(event)))),
        );
        text += &dispatch("update_by", updates().map(|event| (event, format!("update{event}"))));
        for name in ["inspect", "attempt", "settle"] {
            let having = (0..regimes.len()).filter(|&number| name != "settle" || regimes[number].1);
            text += &dispatch(&format!("{name}_in"), having.map(|number| (number, format!("{name}{number}"))));
        }
        for (name, role) in [("levels_of", Role::Levels), ("project_once", Role::Project)] {
            text += &match self.levels {
                0 => format!(
                    "HELPER void {name}(const double *in, const double *shared, double *out) {{ (void)in, (void)shared, out[0] = 0; }}\n"
                ),
                _ => routine(name, &self.program(&free, role)),
            };
        }
        let test = |(number, (regime, _)): (usize, &(Regime, bool))| {
            let holds: String =
                regime.held.iter().map(|(guard, side)| format!(" && held[{guard}] == {}", side + 2)).collect();
            format!("    if (count == {}{holds}) return {number};\n", regime.held.len())
        };
        text + "HELPER int regime_of(const int *held) {\n    int count = 0;\n    for (int g = 0; g < GUARDS; g++) count += held[g] > 0;\n"
            + &regimes.iter().enumerate().map(test).collect::<String>()
            + "    return -1;\n}\n"
    }
}

impl Solver<f64> {
    /// Everything up to `solve_lane`. The text that follows must define `put_sample`, `put_event` and `take_knot`.
    pub fn source(&self) -> Result<String, String> {
        let problem = &self.problem;
        if problem.system.events.iter().any(|event| !event.chance.draws.is_empty()) {
            return Err("the model's events are random, which only Saltus's own solver on the CPU can draw".to_owned());
        }
        Ok([
            PRELUDE,
            &problem.constants(),
            &problem.facts(),
            &problem.routines(),
            include_str!("roots.c"),
            include_str!("lane.c"),
        ]
        .join("\n"))
    }

    /// The fixed step, or else the first one or zero, as a lane of the source takes it.
    pub fn first_step(&self) -> f64 {
        match self.problem.settings.stepping {
            Stepping::Fixed { step, .. } => step,
            Stepping::Adaptive { first_step, .. } => first_step.unwrap_or(0.0),
        }
    }
}
