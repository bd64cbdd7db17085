//! The solver as source text, for a C compiler or for a card.
//!
//! Its mathematics is generated from the same programs as the CPU's. Only the bookkeeping of [`crate::lane`] is there a
//! second time, in `lane.c` and `roots.c`, and a test holds the two to the same results.

use saltus_engine::Program;
use saltus_engine::source::{literal, prelude, routine};

use crate::hybrid::Regime;
use crate::lane::{
    APPROACHES, FEWEST_STIFF_STEPS, FIRST_SHARE, HOLD_REACH, MISFITS, MOST_ITERATIONS, MOST_STANDSTILL, NEARNESS,
    SAFE_ERROR, guard_tolerance, stiffness_limit, touch_share,
};
use crate::programs::{PEAK_SHARE, Problem, Role};
use crate::{Direction, Method, Settings, Status, Stepping, System};

/// Regimes are added while the source is shorter than this, which a compiler takes some tens of seconds for.
const MOST_BYTES: usize = 1_500_000;

/// The statuses that the source has, by their numbers there. One more follows, for a lane that needs a regime which it lacks.
pub const STATUSES: [Status; 8] = [
    Status::Ok,
    Status::Stopped,
    Status::Graze,
    Status::BlowUp,
    Status::Undefined,
    Status::StepLimit,
    Status::EventCascade,
    Status::ProjectionFailed,
];

/// The enumeration of the statuses, which must come before the [`source`].
pub fn status_source() -> String {
    let names = STATUSES.iter().map(|status| status.name()).chain(["unforeseen-rest"]);
    format!(
        "enum {{\n{}}};\n",
        names.map(|name| format!("    SALTUS_{},\n", name.to_uppercase().replace('-', "_"))).collect::<String>()
    )
}

/// A routine that calls the first of `cases` whose condition on its `keys` holds. The first of those is `which`.
pub fn dispatch(name: &str, keys: &str, cases: impl Iterator<Item = (String, String)>) -> String {
    let cases: String =
        cases.map(|(test, routine)| format!("    if ({test}) {{ {routine}(in, shared, out); return; }}\n")).collect();
    format!(
        "HELPER void {name}({keys}, const double *in, const real *shared, double *out) {{\n    (void)which, (void)in, (void)shared, (void)out;\n{cases}}}\n"
    )
}

pub fn has_rest(problem: &Problem, regime: &Regime) -> bool {
    regime.held.iter().any(|held| held.0 < problem.system.events.len())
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

    /// What the text of a lane, or of its tape, must know.
    pub(crate) fn constants(&self, is_probed: bool) -> String {
        let (stepping, scheme) = (self.settings.stepping, self.scheme(false));
        let atol = if let Stepping::Adaptive { atol: Some(atol), .. } = stepping { atol } else { -1.0 };
        let counts = [
            ("STATES", self.states),
            ("EVENTS", self.system.events.len()),
            ("GUARDS", self.guards),
            ("LEVELS", self.levels),
            ("TERMS", self.guard_terms()),
            ("ROWS", scheme.method.dense_rows()),
            ("PIECES", scheme.substeps),
            ("IS_FIXED", matches!(stepping, Stepping::Fixed { .. }).into()),
            ("IS_PROBED", is_probed.into()),
            ("IS_IMPLICIT", (scheme.method == Method::Rodas4).into()),
            ("MAY_STIFFEN", self.may_stiffen().into()),
            ("STIFF_ROWS", Method::Rodas4.dense_rows()),
            ("MISFITS", MISFITS),
            ("APPROACHES", APPROACHES),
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
            ("NEARNESS", NEARNESS),
            ("STIFFNESS_LIMIT", stiffness_limit(scheme.method)),
            ("FEWEST_STIFF_STEPS", FEWEST_STIFF_STEPS),
        ];
        let all = counts
            .map(|(name, count)| (name, count.to_string()))
            .into_iter()
            .chain(numbers.map(|(name, number)| (name, literal(number))));
        all.map(|(name, value)| format!("#define {name} {value}\n")).collect::<String>() + include_str!("links.c")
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

    /// The routines of the regime with that number, steps last.
    pub(crate) fn programs_in(&self, number: usize, regime: &Regime, probe: bool) -> Vec<(String, Program)> {
        let roles =
            [("settle", Role::Settle), ("inspect", Role::Inspect), ("attempt", Role::Attempt { dense: true, probe })];
        let own = roles.into_iter().skip(usize::from(!has_rest(self, regime)));
        own.map(|(name, role)| (format!("{name}{number}"), self.program(regime, role))).collect()
    }

    fn updates(&self) -> impl Iterator<Item = usize> {
        (0..self.system.events.len()).filter(|&event| self.system.events[event].update.is_some())
    }

    /// The routines that are the same in all regimes.
    pub(crate) fn common_programs(&self) -> Vec<(String, Program)> {
        let projection =
            [("levels_of", Role::Levels), ("project_once", Role::Project)].map(|(name, role)| (name.to_owned(), role));
        let updates = self.updates().map(|event| (format!("update{event}"), Role::Update(event)));
        let roles = projection.into_iter().filter(|_| self.levels > 0).chain(updates);
        roles.map(|(name, role)| (name, self.program(&Regime::default(), role))).collect()
    }

    /// What follows the routines, up to `solve_lane`.
    pub(crate) fn lane_source(&self, regimes: &[Regime], is_probed: bool) -> String {
        let case = |name: &str, number: usize| (format!("which == {number}"), format!("{name}{number}"));
        let mut text = self.constants(is_probed) + &self.facts();
        text += &dispatch("update_by", "int which", self.updates().map(|event| case("update", event)));
        for name in ["inspect", "attempt", "settle"] {
            let having = (0..regimes.len()).filter(|&number| name != "settle" || has_rest(self, &regimes[number]));
            text += &dispatch(&format!("{name}_in"), "int which", having.map(|number| case(name, number)));
        }
        for name in ["levels_of", "project_once"].into_iter().filter(|_| self.levels == 0) {
            text += &format!(
                "HELPER void {name}(const double *in, const real *shared, double *out) {{ (void)in, (void)shared, out[0] = 0; }}\n"
            );
        }
        text += "HELPER int regime_of(const int *held, int is_stiff) {\n    int count = 0;\n    for (int g = 0; g < GUARDS; g++) count += held[g] > 0;\n";
        for (number, Regime { held, is_stiff }) in regimes.iter().enumerate() {
            let holds: String = held.iter().map(|(guard, side)| format!(" && held[{guard}] == {}", side + 2)).collect();
            text += &format!(
                "    if (is_stiff == {} && count == {}{holds}) return {number};\n",
                u8::from(*is_stiff),
                held.len()
            );
        }
        [&text, "    return -1;\n}\n", include_str!("roots.c"), include_str!("lane.c")].concat()
    }
}

pub fn refuse_chance(system: &System) -> Result<(), String> {
    if system.events.iter().any(|event| !event.chance.draws.is_empty()) {
        return Err("the model's events are random, which only Saltus's own solver on the CPU can draw".to_owned());
    }
    Ok(())
}

/// The solver in C, up to `solve_lane`, with no change to an implicit method. The text that follows must define what
/// `lane.c` asks of its user.
pub fn source(system: &System, settings: Settings) -> Result<String, String> {
    refuse_chance(system)?;
    let problem = Problem { stays_explicit: true, ..Problem::new(system, settings, f64::EPSILON) };
    let written = |(name, program): &(String, Program)| routine::<f64>(name, program);
    let (mut text, mut regimes) = (prelude::<f64>(), Vec::new());
    for regime in problem.likely_regimes() {
        if text.len() > MOST_BYTES {
            break;
        }
        text.extend(problem.programs_in(regimes.len(), &regime, false).iter().map(written));
        regimes.push(regime);
    }
    text.extend(problem.common_programs().iter().map(written));
    Ok(text + &problem.lane_source(&regimes, false))
}
