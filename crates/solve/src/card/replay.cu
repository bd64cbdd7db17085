/* Takes a tangent forwards along a tape, or a cotangent backwards. */
struct Replay {
    Lanes lanes;
    Course course;
    Count runs, rows, events;
    const double *endings;
    const Entry *tape;
    /* Tangents for each direction, or slopes, in the layouts of the solution's numbers. Missing slopes are zero. */
    double *samples, *event_times, *end_times, *end_states;
    /* The directions, or the gradient in each start's time and in the start. */
    double *starts;
};

#if IS_FORWARD
LANE_KERNEL(replay, Replay) {
    each_lane(given.lanes, [&](Count item, double *) {
        const Count run = item % given.runs, direction = item / given.runs;
        const Record record = record_of(given.course, run);
        const real *weights = weights_of(given.lanes, given.course, run);
        const double *times = given.course.numbers + record.times;
        double in[ROW + DIRECTION], out[1 + STATES], *values = in + ROW;
        double *samples = given.samples + (direction * given.rows + first_row_of(given.course, run)) * STATES;
        for (int k = 0; k < DIRECTION; k++) values[k] = given.starts[item * DIRECTION + k];
        for (Count row = 0; row < record.count && times[row] <= times[0]; row++)
            for (int k = 0; k < STATES; k++) samples[row * STATES + k] = values[1 + k];
        for (int at = (int)given.endings[FIRST_LINK * given.runs + run]; at >= 0; at = given.tape[at].next) {
            const Entry &entry = given.tape[at];
            for (int k = 0; k < ROW; k++) in[k] = entry.row[k];
            apply_link(entry.regime, entry.link, in, weights, out);
            if (entry.output == SAMPLE) for (int k = 0; k < STATES; k++) samples[(Count)entry.index * STATES + k] = out[1 + k];
            if (entry.output == EVENT_TIME) given.event_times[(direction * given.events + entry.index) * given.runs + run] = out[0];
            if (entry.advances) for (int k = 0; k <= STATES; k++) values[k] = out[k];
        }
        given.end_times[item] = values[0];
        for (int k = 0; k < STATES; k++) given.end_states[item * STATES + k] = values[1 + k];
    });
}
#else
/* Adds a sample's slopes as they pull on its step's start, on each row of the dense output, and on those as time moves. */
HELPER void spread(const double *slopes, double fraction, const double *constants, int rows, double *pulls) {
    double factor = 1, slope = 0;
    for (int k = 0; k < STATES; k++) pulls[k] += slopes[k];
    for (int row = 0; row < rows; row++) {
        slope = row % 2 ? slope * (1 - fraction) - factor : slope * fraction + factor;
        factor *= row % 2 ? 1 - fraction : fraction;
        const double drift = slope * (constants[1] * fraction - 1) / constants[0];
        for (int k = 0; k < STATES; k++) pulls[(1 + row) * STATES + k] += factor * slopes[k], pulls[(1 + rows + row) * STATES + k] += drift * slopes[k];
    }
}

LANE_KERNEL(replay, Replay) {
    each_lane(given.lanes, [&](Count run, double *sums) {
        enum { PULLS = 1 + STATES + IS_SPREAD * (1 + 2 * ROWS) * STATES };
        const Record record = record_of(given.course, run);
        const real *weights = weights_of(given.lanes, given.course, run);
        const double *times = given.course.numbers + record.times;
        const double *samples = given.samples ? given.samples + first_row_of(given.course, run) * STATES : 0;
        double in[ROW + PULLS], out[1 + STATES + OWN_SUMS], values[1 + STATES], *pulls = in + ROW;
        values[0] = given.end_times ? given.end_times[run] : 0;
        for (int k = 0; k < STATES; k++) values[1 + k] = given.end_states ? given.end_states[run * STATES + k] : 0;
        for (Count row = (Count)given.endings[SAMPLED * given.runs + run]; samples && row < record.count; row++)
            for (int k = 0; k < STATES; k++) values[1 + k] += samples[row * STATES + k];
        for (int at = (int)given.endings[LAST_LINK * given.runs + run]; at >= 0;) {
            const Entry &entry = given.tape[at];
            const int advances = entry.advances;
            for (int k = 0; k < ROW; k++) in[k] = entry.row[k];
            for (int k = 0; k < PULLS; k++) pulls[k] = k <= STATES && advances ? values[k] : 0;
            if (entry.output == SAMPLE && samples) for (int k = 0; k < STATES; k++) pulls[1 + k] += samples[(Count)entry.index * STATES + k];
            if (entry.output == EVENT_TIME && given.event_times) pulls[0] += given.event_times[entry.index * given.runs + run];
            const bool has_samples = IS_SPREAD && advances && entry.link == ADVANCE && in[ROW - 2] > 0;
            for (at = entry.previous; has_samples && at >= 0 && given.tape[at].output == SAMPLE; at = given.tape[at].previous)
                spread(samples + (Count)given.tape[at].index * STATES, given.tape[at].row[ROW - 2] / in[ROW - 2], in + ROW - 2,
                       IS_STIFF(entry.regime) ? STIFF_ROWS : ROWS, pulls + 1 + STATES);
            /* A link that nothing flows back through may have no derivative. */
            bool is_idle = true;
            for (int k = 0; k < PULLS; k++) is_idle &= pulls[k] == 0;
            if (is_idle) continue;
            apply_link(entry.regime, entry.link, in, weights, out);
            for (int k = 0; k <= STATES; k++) values[k] = out[k] + (advances ? 0 : values[k]);
            add_sums(sums, out + 1 + STATES);
        }
        for (Count row = 0; samples && row < record.count && times[row] <= times[0]; row++)
            for (int k = 0; k < STATES; k++) values[1 + k] += samples[row * STATES + k];
        for (int k = 0; k <= STATES; k++) given.starts[run * (1 + STATES) + k] = values[k];
    });
}
#endif
