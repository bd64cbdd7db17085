/* Solves each lane, and with a tape notes its links. */
struct Solving {
    Lanes lanes;
    Course course;
    double step;
    Count max_steps, event_room, tape_room;
    /* A row of `endings` for each field, and of the events' arrays for each firing, has a number for each lane. */
    double *endings, *states, *samples, *event_times;
    Count *event_kinds;
    /* For a lane that lacks a regime: how each guard is held, and whether it is stiff. */
    unsigned char *lacking;
    Entry *tape;
    unsigned long long *tally;
};
enum { LINKS, MOST_FIRED, FAILURES, LACKING, UNWANTED };
/* A lane takes this many entries of the tape at a time. */
enum { CHUNK = 8 };

struct Own {
    const Solving *given;
    Count index, first_row, fired, first, last;
    Record record;
};

HELPER void put_sample(Lane *lane, const double *state) {
    const Own *own = (Own *)lane->user;
    copy(own->given->samples + (own->first_row + lane->sampled) * STATES, state, STATES);
}

HELPER void put_event(Lane *lane, int event, int mark, double time) {
    Own *own = (Own *)lane->user;
    const Count at = own->fired * own->given->lanes.count + own->index;
    if (own->fired++ < own->given->event_room) own->given->event_times[at] = time, own->given->event_kinds[at] = event + (Count)mark * EVENTS;
}

HELPER void take_knot(Lane *lane) {
    const Own *own = (Own *)lane->user;
    const Count width = own->record.drive_width;
    copy(lane->state + STATES - width, own->given->course.numbers + own->record.drive + lane->knots_passed * width, (int)width);
}

/* Links that find no room are counted all the same, so that the next try has enough. */
HELPER void put_link(Lane *lane, int link, double first, double second, int output, int advances) {
    if (!IS_TAPED) return;
    Own *own = (Own *)lane->user;
    const Count previous = own->last;
    own->last = (previous + 1) % CHUNK ? previous + 1 : atomicAdd(own->given->tally + LINKS, (unsigned long long)CHUNK);
    if (previous < 0) own->first = own->last;
    if (own->last >= own->given->tape_room) return;
    Entry *entry = own->given->tape + own->last;
    entry->previous = previous, entry->next = -1, entry->index = output == SAMPLE ? lane->sampled : own->fired;
    entry->regime = lane->regime, entry->link = link, entry->output = output, entry->advances = advances;
    double *constants = write_point(lane, lane->state, entry->row);
    constants[0] = first, constants[1] = second;
    if (previous >= 0) own->given->tape[previous].next = own->last;
}

HELPER int is_wanted(const Lane *lane) {
    return lane->attempts % 64 || !((volatile unsigned long long *)((Own *)lane->user)->given->tally)[UNWANTED];
}

LANE_KERNEL(solve, Solving) {
    each_lane(given.lanes, [&](Count index, double *) {
        const Count count = given.lanes.count;
        Own own = {&given, index, first_row_of(given.course, index), 0, -1, -1, record_of(given.course, index)};
        Lane lane = {weights_of(given.lanes, given.course, index), given.course.numbers + own.record.times, given.course.numbers + own.record.knots,
                     own.record.count, own.record.knot_count, given.max_steps, given.step, &own};
        solve_lane(&lane, given.course.starts + index * STATES);
        const double ending[] = {now(&lane), (double)lane.status, (double)lane.sampled, (double)lane.attempts, (double)own.fired, (double)own.first, (double)own.last};
        for (int field = 0; field < ENDING; field++) given.endings[field * count + index] = ending[field];
        copy(given.states + index * STATES, lane.state, STATES);
        for (; lane.sampled < lane.count; lane.sampled++) put_sample(&lane, lane.state);
        for (Count k = own.fired; k < given.event_room; k++) given.event_times[k * count + index] = INFINITE - INFINITE, given.event_kinds[k * count + index] = -1;
        for (int g = 0; g <= GUARDS; g++) given.lacking[index * (GUARDS + 1) + g] = g < GUARDS ? lane.guards[g].held : lane.is_stiff;
        if (own.fired > 0) atomicMax(given.tally + MOST_FIRED, (unsigned long long)own.fired);
        if (lane.status > SALTUS_GRAZE) atomicAdd(given.tally + FAILURES, 1ull);
        if (lane.status == SALTUS_UNFORESEEN_REST) atomicAdd(given.tally + LACKING, 1ull);
    });
}
