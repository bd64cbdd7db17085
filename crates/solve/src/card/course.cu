/* What the kernels of a solution share. The structures are laid out as the host fills them. */
struct Record { Count times, count, knots, knot_count, drive, drive_width, first_row; };

/* The records point into the numbers. If the lanes are alike, one record is that of them all. Each so many runs,
   of which these lanes are a part, have the next set of weights. */
struct Course {
    const double *starts, *numbers;
    const Record *records;
    Count are_alike, first_run, runs_per_set;
};

HELPER const real *weights_of(const Lanes &lanes, const Course &course, Count lane) {
    return lanes.shared + (course.first_run + lane) / course.runs_per_set * WEIGHTS;
}

HELPER Record record_of(const Course &course, Count lane) { return course.records[course.are_alike ? 0 : lane]; }
HELPER Count first_row_of(const Course &course, Count lane) { return course.are_alike ? lane * course.records->count : course.records[lane].first_row; }

enum { END_TIME, STATUS, SAMPLED, ATTEMPTS, FIRED, FIRST_LINK, LAST_LINK, ENDING };
enum { ROW = 1 + STATES + GUARDS + 2 };

/* A link of a lane's tape, with the first inputs of its program. The lanes' entries lie mixed in one array. */
struct Entry {
    int previous, next, index, link;
    short regime, output;
    int advances;
    double row[ROW];
};
